#include "ui/widgets/table_view.h"

#include "core/report/csv.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"
#include "ui/widgets/controls.h"

#include <QApplication>
#include <QClipboard>
#include <QHeaderView>
#include <QPainter>
#include <QScrollBar>
#include <QStyledItemDelegate>

namespace stepscope::ui {
namespace {

constexpr int cellPadding = 8;

/// Puts a run's name, over a line in its colour, above the titles of its columns.
class GroupedHeader : public QHeaderView {
public:
    GroupedHeader() : QHeaderView(Qt::Horizontal) {}

    [[nodiscard]] QSize sizeHint() const override {
        return {0, titleHeight + (count() > 0 && !groupOf(count() - 1).isEmpty() ? groupHeight : 0)};
    }

protected:
    void paintSection(QPainter* painter, const QRect& area, int section) const override {
        const Theme& theme = Theme::current();
        painter->fillRect(area, theme.surface);
        painter->fillRect(area.left(), area.bottom(), area.width(), 1, theme.border);
        QString title = valueOf(section, Qt::DisplayRole).toString();
        if (isSortIndicatorShown() && sortIndicatorSection() == section) {
            title += sortIndicatorOrder() == Qt::AscendingOrder ? " ↑" : " ↓";
        }
        painter->setFont(uiFont(12));
        painter->setPen(theme.muted);
        painter->drawText(area.adjusted(cellPadding, area.height() - titleHeight, -cellPadding, 0),
                          valueOf(section, Qt::TextAlignmentRole).toInt(), title);
        if (groupOf(section).isEmpty()) {
            return;
        }
        QRect group(area.topLeft(), QSize(area.width(), groupHeight));
        for (int other = 0; other < count(); ++other) {
            if (valueOf(other, TableModel::BarColourRole) == valueOf(section, TableModel::BarColourRole)) {
                group |= QRect(sectionViewportPosition(other), area.top(), sectionSize(other), groupHeight);
            }
        }
        group.adjust(cellPadding, 0, -cellPadding, 0);
        painter->setClipRect(area);
        painter->fillRect(group.left(), group.bottom() - 1, group.width(), 2,
                          valueOf(section, TableModel::BarColourRole).value<QColor>());
        painter->setFont(uiFont(12, true));
        painter->setPen(theme.text);
        painter->drawText(
            group, Qt::AlignVCenter | Qt::TextSingleLine,
            painter->fontMetrics().elidedText(groupOf(section), Qt::ElideMiddle, group.width()));
    }

private:
    static constexpr int titleHeight = 28;
    static constexpr int groupHeight = 28;

    [[nodiscard]] QVariant valueOf(int section, int role) const {
        return model()->headerData(section, Qt::Horizontal, role);
    }
    [[nodiscard]] QString groupOf(int section) const {
        return valueOf(section, TableModel::GroupRole).toString();
    }
};

class CellDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option,
               const QModelIndex& index) const override {
        const Theme& theme = Theme::current();
        if (option.state.testFlag(QStyle::State_Selected)) {
            painter->fillRect(option.rect, option.palette.highlight());
        } else if (const QVariant background = index.data(Qt::BackgroundRole); background.isValid()) {
            painter->fillRect(option.rect, background.value<QColor>());
        }
        const QRect inner = option.rect.adjusted(cellPadding, 0, -cellPadding, 0);
        const double bar = inner.width() * index.data(TableModel::BarRole).toDouble();
        painter->fillRect(QRectF(inner.right() + 1 - bar, inner.bottom() - 3, bar, 3),
                          index.data(TableModel::BarColourRole).value<QColor>());
        const QVariant colour = index.data(Qt::ForegroundRole);
        painter->setPen(colour.isValid() ? colour.value<QColor>() : theme.text);
        painter->setFont(option.font);
        painter->drawText(
            inner, index.data(Qt::TextAlignmentRole).toInt() | Qt::TextSingleLine,
            option.fontMetrics.elidedText(index.data().toString(), Qt::ElideMiddle, inner.width()));
    }
};

} // namespace

TableView::TableView(const QString& name, bool sortable) {
    nameWidget(this, name);
    sorted_->setSourceModel(source_);
    sorted_->setSortRole(TableModel::SortRole);
    sorted_->setFilterRole(TableModel::SearchRole);
    sorted_->setFilterKeyColumn(-1);
    sorted_->setFilterCaseSensitivity(Qt::CaseInsensitive);
    setHorizontalHeader(new GroupedHeader);
    setModel(sorted_);
    setItemDelegate(new CellDelegate(this));
    horizontalHeader()->setSectionsClickable(sortable);
    horizontalHeader()->setSortIndicator(-1, Qt::DescendingOrder);
    setSortingEnabled(sortable);
    verticalHeader()->hide();
    verticalHeader()->setDefaultSectionSize(28);
    setShowGrid(false);
    setAlternatingRowColors(true);
    setSelectionBehavior(SelectRows);
    setHorizontalScrollMode(ScrollPerPixel);
    setTabKeyNavigation(false);
    setContextMenuPolicy(Qt::ActionsContextMenu);
    addAction("Copy rows", QKeySequence::Copy, this, [this] {
        QApplication::clipboard()->setText(rowsAsText());
    })->setShortcutContext(Qt::WidgetShortcut);
}

void TableView::setTable(Table table) {
    const int scrolled = verticalScrollBar()->value();
    if (!source_->setTable(std::move(table))) {
        return;
    }
    constexpr std::size_t rowsMeasured = 150;
    constexpr int maxColumnWidth = 260;
    const Table& shown = source_->table();
    naturalWidths_.clear();
    for (std::size_t column = 0; column < shown.columns.size(); ++column) {
        int width = fontMetrics().horizontalAdvance(shown.columns[column].title) + 4;
        for (std::size_t row = 0; row < std::min(shown.rows.size(), rowsMeasured); ++row) {
            width = std::max(width, fontMetrics().horizontalAdvance(
                                        shown.rows[row][column].text.left(maxColumnWidth / 4)));
        }
        naturalWidths_.push_back(std::min(width + 2 * cellPadding + 4, maxColumnWidth));
    }
    // A run's name stands over two columns or more, and should fit there.
    for (std::size_t column = 0; column < shown.columns.size(); ++column) {
        const QString& group = shown.columns[column].group;
        const auto sharing = static_cast<int>(std::ranges::count(shown.columns, group, &TableColumn::group));
        const int wanted = std::min(QFontMetrics(uiFont(12, true)).horizontalAdvance(group) + 3 * cellPadding,
                                    maxColumnWidth);
        naturalWidths_[column] = std::max(naturalWidths_[column], wanted / sharing);
    }
    fitColumns();
    updateGeometries();
    verticalScrollBar()->setValue(scrolled);
}

void TableView::fitColumns() {
    if (naturalWidths_.empty()) {
        return;
    }
    const int spare = viewport()->width() - std::accumulate(naturalWidths_.begin(), naturalWidths_.end(), 0);
    const auto count = static_cast<int>(naturalWidths_.size());
    // A first column of long names takes all the spare width. Otherwise the width is shared, so that short
    // names stay close to their values.
    constexpr int minStretchedWidth = 250;
    const bool stretchFirst = naturalWidths_.front() > minStretchedWidth;
    for (int column = 0; column < count; ++column) {
        int extra = std::max(spare, 0) / count;
        if (stretchFirst) {
            extra = column == 0 ? std::max(spare, -60) : 0;
        }
        setColumnWidth(column, naturalWidths_[static_cast<std::size_t>(column)] + extra);
    }
}

void TableView::resizeEvent(QResizeEvent* event) {
    QTableView::resizeEvent(event);
    fitColumns();
}

void TableView::setFilter(const QString& text) {
    sorted_->setFilterFixedString(text.trimmed());
}

QString TableView::rowsAsText() const {
    const auto inert = [](const QString& text) { return qt(inertCell(text.simplified().toStdString())); };
    const std::vector<TableColumn>& columns = source_->table().columns;
    QStringList cells;
    for (const TableColumn& column : columns) {
        cells << inert(column.group.isEmpty() ? column.title : column.group + ": " + column.title);
    }
    QString text = cells.join('\t') + '\n';
    for (int row = 0; row < sorted_->rowCount(); ++row) {
        if (selectionModel()->hasSelection() && !selectionModel()->isRowSelected(row)) {
            continue;
        }
        cells.clear();
        for (const TableColumn& column : columns) {
            const QString cell = sorted_->index(row, static_cast<int>(cells.size())).data().toString();
            cells << (column.numeric ? cell : inert(cell));
        }
        text += cells.join('\t') + '\n';
    }
    return text;
}

void TableView::selectByKey(const QString& key) {
    const auto& rows = source_->table().rows;
    const auto found = std::ranges::find(rows, key, [](const auto& row) { return row.front().tooltip; });
    if (found != rows.end() && !key.isEmpty()) {
        const QModelIndex index =
            sorted_->mapFromSource(source_->index(static_cast<int>(found - rows.begin()), 0));
        selectRow(index.row());
        scrollTo(index);
    }
}

} // namespace stepscope::ui
