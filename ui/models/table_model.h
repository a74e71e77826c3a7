#pragma once

#include <QAbstractTableModel>
#include <QColor>

#include <optional>
#include <vector>

namespace stepscope::ui {

struct Cell {
    QString text;
    std::optional<double> number; ///< What a column of figures sorts by. Cells without it come last.
    QString tooltip;              ///< Plain text.
    QColor colour;
    QColor background;
    QColor swatch;  ///< A small square before the text.
    double bar = 0; ///< From 0 to 1: a bar under the text, in the column's colour.

    bool operator==(const Cell&) const = default;
};

struct TableColumn {
    QString title;
    QString tooltip;
    bool numeric = false;
    QColor colour; ///< That of the run that the column belongs to.
    QString group; ///< Neighbouring columns of one group share this as a heading.
    QString total; ///< Stands under the title, so that it stays in view.

    bool operator==(const TableColumn&) const = default;
};

struct Table {
    std::vector<TableColumn> columns;
    std::vector<std::vector<Cell>> rows;

    bool operator==(const Table&) const = default;
};

/// Shows a finished Table.
class TableModel : public QAbstractTableModel {
public:
    /// TellingRole is the place in a row's name at which it first differs from the name most like it.
    enum Role { SortRole = Qt::UserRole, BarRole, BarColourRole, GroupRole, TotalRole, TellingRole };

    using QAbstractTableModel::QAbstractTableModel;

    /// Returns whether anything changed.
    bool setTable(Table table);
    [[nodiscard]] const Table& table() const { return table_; }

    [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] int columnCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    Table table_;
    std::vector<qsizetype> telling_; ///< By row.
};

} // namespace stepscope::ui
