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
constexpr int swatchWidth = 15;

/// Puts a run's name, over a line in its colour, above the titles of its columns, and totals below them.
class GroupedHeader : public QHeaderView {
public:
    GroupedHeader() : QHeaderView(Qt::Horizontal) {}

    [[nodiscard]] QSize sizeHint() const override {
        return {0, titleHeight + (has(TableModel::GroupRole) ? groupHeight : 0) + totalHeight()};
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
        const QRect inner = area.adjusted(cellPadding, 0, -cellPadding, 0);
        const int alignment = valueOf(section, Qt::TextAlignmentRole).toInt();
        const int totalTop = area.height() - totalHeight();
        painter->drawText(inner.adjusted(0, totalTop - titleHeight, 0, -totalHeight()), alignment, title);
        painter->setFont(uiFont(13, true));
        painter->setPen(theme.text);
        painter->drawText(inner.adjusted(0, totalTop, 0, -4), alignment,
                          valueOf(section, TableModel::TotalRole).toString());
        if (groupOf(section).isEmpty()) {
            return;
        }
        QRect group(area.topLeft(), QSize(area.width(), groupHeight));
        for (int other = 0; other < count(); ++other) {
            if (groupOf(other) == groupOf(section) &&
                valueOf(other, TableModel::BarColourRole) == valueOf(section, TableModel::BarColourRole)) {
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
    [[nodiscard]] bool has(int role) const {
        for (int section = 0; section < count(); ++section) {
            if (!valueOf(section, role).toString().isEmpty()) {
                return true;
            }
        }
        return false;
    }
    [[nodiscard]] int totalHeight() const { return has(TableModel::TotalRole) ? 24 : 0; }
    [[nodiscard]] QString groupOf(int section) const {
        return valueOf(section, TableModel::GroupRole).toString();
    }
};

/// Cuts the middle out, unless that holds the place that tells the text from others.
QString elidedAround(const QFontMetrics& metrics, const QString& text, qsizetype telling, int width) {
    QString plain = metrics.elidedText(text, Qt::ElideMiddle, width);
    const qsizetype head = plain.indexOf(u'…');
    constexpr qsizetype margin = 4;
    constexpr qsizetype keptHead = 10;
    if (plain == text || telling + margin < head || telling - margin <= keptHead ||
        telling >= text.size() - (plain.size() - head - 1)) {
        return plain;
    }
    const QString start = text.left(keptHead) + "…";
    return start + metrics.elidedText(text.mid(telling - margin), Qt::ElideMiddle,
                                      width - metrics.horizontalAdvance(start));
}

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
        QRect inner = option.rect.adjusted(cellPadding, 0, -cellPadding, 0);
        if (const QVariant swatch = index.data(Qt::DecorationRole); swatch.isValid()) {
            painter->fillRect(inner.left(), inner.center().y() - 3, 8, 8, swatch.value<QColor>());
            inner.setLeft(inner.left() + swatchWidth);
        }
        const double bar = inner.width() * index.data(TableModel::BarRole).toDouble();
        painter->fillRect(QRectF(inner.right() + 1 - bar, inner.bottom() - 3, bar, 3),
                          index.data(TableModel::BarColourRole).value<QColor>());
        const QVariant colour = index.data(Qt::ForegroundRole);
        painter->setPen(colour.isValid() ? colour.value<QColor>() : theme.text);
        painter->setFont(option.font);
        painter->drawText(inner, index.data(Qt::TextAlignmentRole).toInt() | Qt::TextSingleLine,
                          elidedAround(option.fontMetrics, index.data().toString(),
                                       index.data(TableModel::TellingRole).toLongLong(), inner.width()));
    }
};

class BlanksLast : public QSortFilterProxyModel {
public:
    using QSortFilterProxyModel::QSortFilterProxyModel;

protected:
    [[nodiscard]] bool lessThan(const QModelIndex& one, const QModelIndex& other) const override {
        const bool oneBlank = !one.data(sortRole()).isValid();
        if (oneBlank != !other.data(sortRole()).isValid()) {
            return oneBlank == (sortOrder() == Qt::DescendingOrder);
        }
        return !oneBlank && QSortFilterProxyModel::lessThan(one, other);
    }
};

void styleTable(QTableView& view, QAbstractItemModel* model, bool sortable) {
    view.setHorizontalHeader(new GroupedHeader);
    view.setModel(model);
    view.setItemDelegate(new CellDelegate(&view));
    view.horizontalHeader()->setSectionsClickable(sortable);
    view.horizontalHeader()->setSortIndicator(-1, Qt::DescendingOrder);
    view.horizontalHeader()->setSortIndicatorShown(sortable);
    view.verticalHeader()->hide();
    view.verticalHeader()->setMinimumSectionSize(1);
    view.setShowGrid(false);
    view.setAlternatingRowColors(true);
    view.setSelectionBehavior(QTableView::SelectRows);
    view.setHorizontalScrollMode(QTableView::ScrollPerPixel);
    view.setTabKeyNavigation(false);
}

int widthOfText(const QFontMetrics& metrics, const Cell& cell) {
    constexpr int lettersMeasured = 65;
    return metrics.horizontalAdvance(cell.text.left(lettersMeasured)) +
           (cell.swatch.isValid() ? swatchWidth : 0);
}

} // namespace

TableView::TableView(const QString& name, bool sortable) : sorted_(new BlanksLast(this)) {
    nameWidget(this, name);
    sorted_->setSourceModel(source_);
    sorted_->setSortRole(TableModel::SortRole);
    styleTable(*this, sorted_, sortable);
    setSortingEnabled(sortable);
    setStyleSheet("QAbstractScrollArea::corner { border: 0; }");
    setUpNames();
    setRowHeight(28);
    setContextMenuPolicy(Qt::ActionsContextMenu);
    addAction("Copy rows", QKeySequence::Copy, this, [this] {
        QApplication::clipboard()->setText(rowsAsText());
    })->setShortcutContext(Qt::WidgetShortcut);
}

void TableView::setUpNames() {
    names_ = new QTableView(this);
    names_->setObjectName("Fixed names");
    names_->hide();
    styleTable(*names_, sorted_, isSortingEnabled());
    names_->setSelectionModel(selectionModel());
    names_->setFocusProxy(this);
    names_->setFocusPolicy(Qt::NoFocus);
    names_->setAutoScroll(false);
    names_->setStyleSheet("QTableView { border-width: 0 1px 0 0; }");
    names_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    names_->setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    const auto keepInStep = [](QTableView* from, QTableView* to) {
        connect(from->verticalScrollBar(), &QScrollBar::valueChanged, to, [from, to](int row) {
            if (from->isVisible()) {
                to->verticalScrollBar()->setValue(row);
            }
        });
        connect(from->horizontalHeader(), &QHeaderView::sortIndicatorChanged, to->horizontalHeader(),
                &QHeaderView::setSortIndicator);
    };
    keepInStep(this, names_);
    keepInStep(names_, this);
    connect(names_, &QTableView::doubleClicked, this, &QTableView::doubleClicked);
    connect(names_->horizontalScrollBar(), &QScrollBar::rangeChanged, this,
            [this] { names_->horizontalScrollBar()->setMaximum(0); });
    connect(horizontalScrollBar(), &QScrollBar::valueChanged, this, &TableView::placeNames);
}

void TableView::placeNames() {
    if (names_ == nullptr) {
        return;
    }
    const int scrolled = verticalScrollBar()->value();
    names_->setColumnWidth(0, columnWidth(0));
    names_->setGeometry(frameWidth(), frameWidth(), columnWidth(0) + 1,
                        horizontalHeader()->height() + viewport()->height());
    names_->setVisible(horizontalScrollBar()->value() > 0);
    names_->raise();
    names_->verticalScrollBar()->setValue(scrolled);
}

void TableView::updateGeometries() {
    QTableView::updateGeometries();
    placeNames();
}

void TableView::scrollTo(const QModelIndex& index, ScrollHint hint) {
    // A click on a fixed name must not scroll the figures back.
    const int across = horizontalScrollBar()->value();
    QTableView::scrollTo(index, hint);
    const int covered = columnWidth(0) - columnViewportPosition(index.column());
    horizontalScrollBar()->setValue(
        index.column() <= 0 ? across : horizontalScrollBar()->value() - std::max(covered, 0));
}

void TableView::setRowHeight(int pixels) {
    verticalHeader()->setDefaultSectionSize(pixels);
    names_->verticalHeader()->setDefaultSectionSize(pixels);
}

std::optional<std::size_t> TableView::chosenRow() const {
    if (!currentIndex().isValid() || !selectionModel()->isSelected(currentIndex())) {
        return std::nullopt;
    }
    return static_cast<std::size_t>(sorted_->mapToSource(currentIndex()).row());
}

void TableView::setTable(Table table) {
    const int scrolled = verticalScrollBar()->value();
    const auto chosen = chosenRow();
    const QString key = chosen ? source_->table().rows[*chosen].front().tooltip : QString();
    if (!source_->setTable(std::move(table))) {
        return;
    }
    constexpr std::size_t rowsMeasured = 150;
    constexpr int maxColumnWidth = 260;
    constexpr int maxNameWidth = 310;
    const Table& shown = source_->table();
    const QFontMetrics plain(uiFont(13));
    const QFontMetrics bold(uiFont(13, true));
    naturalWidths_.clear();
    for (std::size_t column = 0; column < shown.columns.size(); ++column) {
        const TableColumn& heading = shown.columns[column];
        int width = std::max(QFontMetrics(uiFont(12)).horizontalAdvance(heading.title + " ↓") - 4,
                             bold.horizontalAdvance(heading.total));
        for (std::size_t row = 0; row < std::min(shown.rows.size(), rowsMeasured); ++row) {
            width = std::max(width, widthOfText(plain, shown.rows[row][column]));
        }
        naturalWidths_.push_back(
            std::min(width + 2 * cellPadding + 4, column == 0 ? maxNameWidth : maxColumnWidth));
    }
    // A run's name stands over its columns, and some of it should fit there.
    for (std::size_t column = 0; column < shown.columns.size(); ++column) {
        const QString& group = shown.columns[column].group;
        const auto sharing = static_cast<int>(std::ranges::count(shown.columns, group, &TableColumn::group));
        const int wanted = std::min(bold.horizontalAdvance(group) + 3 * cellPadding, maxColumnWidth);
        naturalWidths_[column] =
            std::max(naturalWidths_[column], std::min(wanted / sharing, maxColumnWidth / 2));
    }
    fitColumns();
    selectByKey(key);
    updateGeometries();
    verticalScrollBar()->setValue(scrolled);
}

void TableView::fitColumns() {
    if (naturalWidths_.empty()) {
        return;
    }
    const int spare = viewport()->width() - std::accumulate(naturalWidths_.begin(), naturalWidths_.end(), 0);
    const auto count = static_cast<int>(naturalWidths_.size());
    // A first column of long names takes all the spare width, and gives some up only if all then fits.
    // Otherwise the width is shared, so that short names stay close to their values.
    constexpr int minStretchedWidth = 250;
    constexpr int mostGivenUp = 100;
    const bool stretchFirst = naturalWidths_.front() > minStretchedWidth;
    for (int column = 0; column < count; ++column) {
        int extra = std::max(spare, 0) / count;
        if (stretchFirst) {
            extra = column == 0 && spare >= -mostGivenUp ? spare : 0;
        }
        setColumnWidth(column, naturalWidths_[static_cast<std::size_t>(column)] + extra);
    }
    placeNames();
}

void TableView::resizeEvent(QResizeEvent* event) {
    QTableView::resizeEvent(event);
    fitColumns();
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
