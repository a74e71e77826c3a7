#include "ui/pages/run_grid.h"

#include "core/base/text.h"
#include "core/base/units.h"

#include <QKeyEvent>

#include <set>

namespace stepscope::ui {
namespace {

constexpr std::array rowCharts{RowChart::Utilisation, RowChart::Steps, RowChart::Kernels};
constexpr int minRowHeight = 52;

ChartKind kindOf(RowChart chart) {
    return chart == RowChart::Utilisation ? ChartKind::Utilisation : ChartKind::Steps;
}

int maxRowHeight(const RunRows& rows) {
    if (rows.columns.empty()) {
        return 68;
    }
    return std::array{150, 124, 100}[std::clamp<std::size_t>(rows.captions.size(), 1, 3) - 1];
}

QString spokenGrid(const RunRows& rows) {
    QStringList parts;
    for (const RowColumn& column : rows.columns) {
        QStringList keys;
        for (const LegendEntry& key : column.legend) {
            keys << qt(key.label);
        }
        parts << qt(column.title) + ": " + keys.join(", ") + ".";
    }
    return parts.join(' ') + " " + qt(joined(rows.folded, " "));
}

QString spokenStack(const KernelStack& stack) {
    QStringList parts;
    for (const KernelStack::Part& part : stack.parts) {
        parts << qt(part.key.label + " " + part.text);
    }
    return parts.join(", ") + qt(stack.whyEmpty);
}

} // namespace

/// A painted part of a row that can be clicked.
class RunGrid::Cell : public QAbstractButton {
public:
    Cell(QWidget* parent, std::function<void(QPainter&)> draw)
        : QAbstractButton(parent), draw_(std::move(draw)) {
        setAttribute(Qt::WA_OpaquePaintEvent);
        setFocusPolicy(Qt::TabFocus);
        setCursor(Qt::PointingHandCursor);
    }

protected:
    void paintEvent(QPaintEvent* /*event*/) override {
        QPainter painter(this);
        painter.fillRect(rect(), Theme::current().surface);
        draw_(painter);
        drawFocusRing(painter, *this, rect());
    }

    void keyPressEvent(QKeyEvent* event) override {
        if (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter) {
            click();
        } else {
            QAbstractButton::keyPressEvent(event);
        }
    }

private:
    std::function<void(QPainter&)> draw_;
};

QWidget* RunGrid::Row::cell(RowChart chart) const {
    return chart == RowChart::Kernels ? static_cast<QWidget*>(kernels)
                                      : strips[static_cast<std::size_t>(chart)];
}

RunGrid::RunGrid(ChartLinks& links) : links_(links) {
    nameWidget(this, "Runs side by side");
    setAttribute(Qt::WA_OpaquePaintEvent);
}

SeriesView& RunGrid::strip(std::size_t run, RowChart chart) const {
    return *rows_.at(run).strips.at(static_cast<std::size_t>(chart));
}

QWidget& RunGrid::captionOf(std::size_t run) const {
    return *rows_.at(run).caption;
}

QWidgetList RunGrid::tabStops() const {
    QWidgetList stops;
    for (const Row& row : rows_) {
        stops << row.caption << row.strips[0] << row.strips[1] << row.kernels;
        stops << (row.details != nullptr ? row.details->tabStops() : QWidgetList());
    }
    return stops;
}

void RunGrid::addRow() {
    const std::size_t run = rows_.size();
    Row& row = rows_.emplace_back();
    row.caption = new Cell(this, [this, run](QPainter& painter) { drawCaption(painter, run); });
    row.caption->setCheckable(true);
    connect(row.caption, &Cell::clicked, this, [this, run] {
        fillRow(run);
        placeRows();
        onWidgetsChanged();
    });
    for (const RowChart chart : {RowChart::Utilisation, RowChart::Steps}) {
        auto* view = new SeriesView(links_, kindOf(chart), SeriesView::Form::Strip);
        view->setParent(this);
        row.strips[static_cast<std::size_t>(chart)] = view;
    }
    row.kernels = new Cell(this, [this, run](QPainter& painter) {
        RowPainter(painter, Theme::current())
            .drawKernels(data_.kernels[run], data_.longestStack, rows_[run].kernels->rect(),
                         data_.columns.back().noteOn(run));
    });
    connect(row.kernels, &Cell::clicked, this, [this] { onShowKernels(); });
}

void RunGrid::fillRow(std::size_t run) {
    Row& row = rows_[run];
    const QString name = qt(set_->runs[run].name());
    const RunCaption& caption = data_.captions[run];
    nameWidget(row.caption, "Figures of " + name);
    row.caption->setText(
        qt(joined({caption.label, caption.speed, caption.standing, joined(caption.figures, ", ")}, " "))
            .replace('&', "&&"));
    row.caption->setToolTip(
        plainTooltip(qt(caption.explanation) + "\nClick for all its figures and larger charts."));
    row.caption->show();

    const KernelStack& stack = data_.kernels[run];
    nameWidget(row.kernels, "Kernels of " + name);
    row.kernels->setText(spokenStack(stack));
    row.kernels->setToolTip(stack.parts.empty() ? "" : detailsOf(stack));
    row.kernels->setEnabled(!stack.parts.empty());
    for (const RowChart chart : rowCharts) {
        const auto column = std::ranges::find(data_.columns, chart, &RowColumn::chart);
        const bool shown = column != data_.columns.end();
        if (chart != RowChart::Kernels) {
            strip(run, chart)
                .setData(data_.series(chart)[run], run, shown ? column->noteOn(run) : std::nullopt);
        }
        row.cell(chart)->setVisible(shown);
    }

    if (row.caption->isChecked()) {
        row.details = row.details != nullptr ? row.details : new RunDetails(links_, this);
        row.details->showRun(*set_, data_, run);
        row.details->show();
    } else {
        delete std::exchange(row.details, nullptr);
    }
}

void RunGrid::showRuns(const RunSet& set, RunRows rows) {
    std::set<std::filesystem::path> expanded;
    for (std::size_t run = 0; run < rows_.size(); ++run) {
        if (rows_[run].caption->isChecked()) {
            expanded.insert(paths_[run]);
        }
    }
    set_ = &set;
    data_ = std::move(rows);
    const bool runsChanged = std::exchange(paths_, set.paths()) != set.paths();
    for (; rows_.size() > paths_.size(); rows_.pop_back()) {
        const Row& row = rows_.back();
        qDeleteAll(QWidgetList{row.caption, row.strips[0], row.strips[1], row.kernels, row.details});
    }
    for (std::size_t run = 0; run < paths_.size(); ++run) {
        if (run == rows_.size()) {
            addRow();
        }
        rows_[run].caption->setChecked(expanded.contains(paths_[run]));
        fillRow(run);
    }
    setAccessibleDescription(spokenGrid(data_));
    placeRows();
    if (runsChanged) {
        onWidgetsChanged();
    }
}

void RunGrid::fitInto(int height) {
    if (std::exchange(wantedHeight_, height) != height) {
        placeRows();
    }
}

int RunGrid::captionWidth() const {
    return data_.columns.empty() ? width() : std::clamp(width() / 5, 208, 290);
}

void RunGrid::placeRows() {
    const RowColumns placed = columns();
    const int titles = data_.columns.empty() ? 0 : RowColumns::titleHeight;
    const int foot = placed.footHeight();
    const int pitch =
        std::clamp((wantedHeight_ - titles - foot) / std::max(static_cast<int>(rows_.size()), 1),
                   minRowHeight, maxRowHeight(data_));
    int top = titles;
    for (const Row& row : rows_) {
        // The first pixel is the rule's.
        row.caption->setGeometry(0, top + 1, captionWidth(), pitch - 1);
        for (const RowColumns::Placed& place : placed.placed()) {
            row.cell(place.column->chart)->setGeometry(place.cell(top + 1, pitch - 1));
        }
        top += pitch;
        if (row.details != nullptr) {
            row.details->setGeometry(0, top, width(), row.details->heightForWidth(width()));
            top += row.details->height();
        }
    }
    footTop_ = top;
    setFixedHeight(top + foot);
    update();
}

void RunGrid::redrawAxes() {
    update(0, footTop_, width(), RowColumns::axisHeight);
}

bool RunGrid::event(QEvent* event) {
    // A layout request comes from details whose height has changed.
    if (event->type() == QEvent::Resize || event->type() == QEvent::LayoutRequest) {
        placeRows();
    }
    return QWidget::event(event);
}

void RunGrid::drawCaption(QPainter& painter, std::size_t run) const {
    const Cell& cell = *rows_[run].caption;
    const int top = cell.height() > minRowHeight + 8 ? 5 : 1;
    RowPainter(painter, Theme::current())
        .drawCaption(data_.captions[run], cell.rect().adjusted(18, top, -2, 0));
    painter.save();
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(Theme::current().muted, 1.4, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    painter.translate(8, top + 8.5);
    painter.rotate(cell.isChecked() ? 90 : 0);
    painter.drawPolyline(QPolygonF({{-2, -4}, {2, 0}, {-2, 4}}));
    painter.restore();
}

void RunGrid::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), Theme::current().surface);
    const RowPainter drawer(painter, Theme::current());
    const RowColumns placed = columns();
    drawer.drawTitles(placed, 0);
    for (const Row& row : rows_) {
        if (row.caption->y() > 1) {
            drawer.drawRule(row.caption->y() - 1, width());
        }
    }
    drawer.drawFoot(placed, footTop_, [this](RowChart chart) { return links_.viewOf(kindOf(chart)); });
}

} // namespace stepscope::ui
