#include "ui/models/table_model.h"

#include "ui/models/text.h"

#include <numeric>

namespace stepscope::ui {
namespace {

QVariant alignmentOf(const TableColumn& column) {
    return (Qt::AlignVCenter | (column.numeric ? Qt::AlignRight : Qt::AlignLeft)).toInt();
}

QVariant colourIfSet(const QColor& colour) {
    return colour.isValid() ? colour : QVariant();
}

QVariant tooltipIfSet(const QString& text) {
    constexpr qsizetype maxLength = 900;
    return text.isEmpty() ? QVariant() : plainTooltip(shortened(text, maxLength));
}

/// Invalid for a blank cell.
QVariant sortKey(const TableColumn& column, const Cell& cell) {
    if (column.numeric) {
        return cell.number ? *cell.number : QVariant();
    }
    return cell.text.isEmpty() ? QVariant() : cell.text.toLower();
}

std::vector<qsizetype> tellingPlaces(const Table& table) {
    std::vector<std::size_t> order(table.rows.size());
    std::iota(order.begin(), order.end(), 0);
    const auto nameOf = [&](std::size_t row) -> const QString& { return table.rows[row].front().text; };
    std::ranges::sort(order, {}, nameOf);
    std::vector<qsizetype> places(order.size());
    for (std::size_t index = 1; index < order.size(); ++index) {
        const QString& name = nameOf(order[index]);
        places[order[index]] = std::ranges::mismatch(name, nameOf(order[index - 1])).in1 - name.begin();
        places[order[index - 1]] = std::max(places[order[index - 1]], places[order[index]]);
    }
    return places;
}

} // namespace

bool TableModel::setTable(Table table) {
    if (table == table_) {
        return false;
    }
    beginResetModel();
    table_ = std::move(table);
    telling_ = tellingPlaces(table_);
    endResetModel();
    return true;
}

int TableModel::rowCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : static_cast<int>(table_.rows.size());
}

int TableModel::columnCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : static_cast<int>(table_.columns.size());
}

QVariant TableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) {
        return {};
    }
    const TableColumn& column = table_.columns[static_cast<std::size_t>(index.column())];
    const Cell& cell =
        table_.rows[static_cast<std::size_t>(index.row())][static_cast<std::size_t>(index.column())];
    switch (role) {
    case Qt::DisplayRole: return cell.text;
    case Qt::ToolTipRole: return tooltipIfSet(cell.tooltip);
    case Qt::TextAlignmentRole: return alignmentOf(column);
    case Qt::ForegroundRole: return colourIfSet(cell.colour);
    case Qt::BackgroundRole: return colourIfSet(cell.background);
    case Qt::DecorationRole: return colourIfSet(cell.swatch);
    case SortRole: return sortKey(column, cell);
    case TellingRole: return index.column() == 0 ? telling_[static_cast<std::size_t>(index.row())] : 0;
    case BarRole: return cell.bar;
    case BarColourRole: return column.colour;
    default: return {};
    }
}

QVariant TableModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) {
        return {};
    }
    const TableColumn& column = table_.columns[static_cast<std::size_t>(section)];
    switch (role) {
    case Qt::DisplayRole: return column.title;
    case Qt::ToolTipRole: return tooltipIfSet(column.tooltip);
    case Qt::TextAlignmentRole: return alignmentOf(column);
    case BarColourRole: return colourIfSet(column.colour);
    case GroupRole: return column.group;
    case TotalRole: return column.total;
    case Qt::InitialSortOrderRole: return column.numeric ? Qt::DescendingOrder : Qt::AscendingOrder;
    default: return {};
    }
}

} // namespace stepscope::ui
