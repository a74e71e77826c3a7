#pragma once

#include "ui/models/table_model.h"

#include <QSortFilterProxyModel>
#include <QTableView>

namespace stepscope::ui {

/// A Table that can be sorted and copied. Its first column takes the spare width, and stays in view.
class TableView : public QTableView {
public:
    TableView(const QString& name, bool sortable);

    /// The chosen row stays so, if the table still has its key.
    void setTable(Table table);
    void setRowHeight(int pixels);
    /// The current row's place in the Table, while it is selected.
    [[nodiscard]] std::optional<std::size_t> chosenRow() const;
    /// The selected rows, or all where none is selected, with the header, separated by tabs.
    [[nodiscard]] QString rowsAsText() const;
    /// Selects the row whose first cell has this tooltip.
    void selectByKey(const QString& key);

    void scrollTo(const QModelIndex& index, ScrollHint hint = EnsureVisible) override;

protected:
    void resizeEvent(QResizeEvent* event) override;
    void updateGeometries() override;

private:
    void setUpNames();
    void placeNames();
    void fitColumns();

    TableModel* source_ = new TableModel(this);
    QSortFilterProxyModel* sorted_;
    QTableView* names_ = nullptr; ///< Shows the first column over the others once they have scrolled.
    std::vector<int> naturalWidths_;
};

} // namespace stepscope::ui
