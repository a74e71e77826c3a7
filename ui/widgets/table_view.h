#pragma once

#include "ui/models/table_model.h"

#include <QSortFilterProxyModel>
#include <QTableView>

namespace stepscope::ui {

/// A Table that can be filtered, sorted and copied. Its first column takes the spare width.
class TableView : public QTableView {
public:
    TableView(const QString& name, bool sortable);

    void setTable(Table table);
    /// Keeps the rows that hold the text, in any letter case.
    void setFilter(const QString& text);
    /// The selected rows, or all where none is selected, with the header, separated by tabs.
    [[nodiscard]] QString rowsAsText() const;
    /// Selects the row whose first cell has this tooltip.
    void selectByKey(const QString& key);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void fitColumns();

    TableModel* source_ = new TableModel(this);
    QSortFilterProxyModel* sorted_ = new QSortFilterProxyModel(this);
    std::vector<int> naturalWidths_;
};

} // namespace stepscope::ui
