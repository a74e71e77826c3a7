#include "ui/charts/chart_views.h"

#include "ui/widgets/controls.h"

#include <QAction>
#include <QMessageBox>
#include <QToolTip>

namespace stepscope::ui {
namespace {

void addImageActions(QWidget* view, Chart& chart) {
    view->setContextMenuPolicy(Qt::ActionsContextMenu);
    for (const QString suffix : {"png", "svg"}) {
        view->addAction("Save chart as " + suffix.toUpper() + "…", view, [view, &chart, suffix] {
            // A live run may replace the view while the dialog is open.
            const QPointer<QWidget> alive(view);
            QWidget* window = view->window();
            const QString path = askSavePath(window, "Save chart", chart.title().toLower(), suffix);
            try {
                if (!path.isEmpty() && alive) {
                    saveChartImage(chart, view->width(), toPath(path));
                }
            } catch (const std::exception& error) {
                QMessageBox::warning(window, "Save chart", plainTooltip(error.what()));
            }
        });
    }
}

void paintChart(Canvas& canvas, Chart& chart, const QRect& area) {
    chart.setTheme(Theme::current());
    canvas.painter().fillRect(area, chart.theme().surface);
    chart.draw(canvas, area);
}

bool hasValues(const SeriesView* view) {
    return view != nullptr && view->series().whyEmpty.empty();
}

} // namespace

BarView::BarView(const QString& name) {
    nameWidget(this, name);
    setAttribute(Qt::WA_OpaquePaintEvent);
    addImageActions(this, chart_);
}

void BarView::setData(BarData bars) {
    QStringList spoken{qt(bars.whyEmpty)};
    for (const BarGroup& group : bars.groups) {
        spoken << qt(group.label);
        for (const Bar& bar : group.bars) {
            spoken << qt(bar.text);
        }
    }
    setAccessibleDescription(spoken.join(' ').trimmed());
    chart_.setData(std::move(bars));
    setFixedHeight(chart_.heightFor(width()));
    update();
}

void BarView::paintEvent(QPaintEvent* /*event*/) {
    Canvas canvas(*this);
    paintChart(canvas, chart_, rect());
}

void BarView::resizeEvent(QResizeEvent* /*event*/) {
    setFixedHeight(chart_.heightFor(width()));
}

SeriesView::SeriesView(ChartLinks& links, std::size_t row, std::size_t run)
    : links_(links), row_(row), run_(run), chart_(132) {
    links.add(this);
    addImageActions(this, chart_);
}

void SeriesView::setData(std::shared_ptr<const SeriesData> values) {
    nameWidget(this, qt(values->title) + " of " + qt(values->run->analysis.run.info.name));
    setAccessibleDescription(qt(values->whyEmpty));
    chart_.setData(std::move(values));
    fit();
    update();
}

void SeriesView::fit() {
    setFixedHeight(chart_.heightFor(width()));
    dataArea_ = chart_.dataArea(rect());
}

void SeriesView::requestView(Range view) {
    links_.setView(*this, view);
}

double SeriesView::minViewWidth() const {
    return series().axis.kind() == AxisKind::Steps ? 0.02 : 1e-4;
}

void SeriesView::resetView() {
    links_.resetViews();
}

void SeriesView::selectRange(Range range) {
    links_.select(*this, range);
}

void SeriesView::hoverAt(std::optional<QPoint> position) {
    if (!position || !dataArea_.contains(*position) || !hasValues(this)) {
        links_.setCrosshair(*this, {});
        QToolTip::hideText();
        return;
    }
    const double x = xAt(position->x());
    links_.setCrosshair(*this, x);
    QToolTip::showText(mapToGlobal(*position) + QPoint(8, 8), detailsAt(series(), x), this);
}

void SeriesView::paintCrosshair(QPainter& painter, double x) const {
    if (x < view().low || x > view().high) {
        return;
    }
    const Theme& theme = Theme::current();
    painter.fillRect(QRectF(pixelAt(x), dataArea_.top(), 1, dataArea_.height()), theme.text);
    const QString readout = readoutAt(series(), x);
    painter.setFont(uiFont(12));
    const int textWidth = painter.fontMetrics().horizontalAdvance(readout) + 10;
    const QRect box(width() - textWidth, 0, textWidth, Chart::titleHeight);
    painter.fillRect(box, theme.surface);
    painter.setPen(theme.text);
    painter.drawText(box, Qt::AlignRight | Qt::AlignVCenter, readout);
}

void SeriesView::paintEvent(QPaintEvent* /*event*/) {
    Canvas canvas(*this);
    paintChart(canvas, chart_, rect());
    if (!hasValues(this)) {
        return;
    }
    const RunAxis& axis = series().axis;
    paintSelection(canvas.painter(),
                   selection_ ? std::optional(Range{axis.toX(selection_->start), axis.toX(selection_->end)})
                              : std::nullopt);
    if (crosshair_) {
        paintCrosshair(canvas.painter(), *crosshair_);
    }
}

void SeriesView::resizeEvent(QResizeEvent* /*event*/) {
    fit();
}

SeriesView* ChartLinks::at(std::size_t row, std::size_t run) const {
    const auto found = std::ranges::find_if(
        views_, [&](const SeriesView* view) { return view->row_ == row && view->run_ == run; });
    return found == views_.end() ? nullptr : *found;
}

void ChartLinks::setView(const SeriesView& source, Range view) {
    if (widthOf(view) >= widthOf(source.series().extent) || !hasValues(&source)) {
        resetViews();
        return;
    }
    view = confined(view, source.series().extent);
    const Span span{source.series().axis.toTime(view.low), source.series().axis.toTime(view.high)};
    for (SeriesView* other : views_) {
        std::optional<Range> range = view;
        if (const SeriesView* guide = at(other->row_, source.run_); other->row_ != source.row_) {
            const SeriesData& data = guide->series();
            range = {data.axis.toX(span.start), data.axis.toX(span.end)};
            // A captured window that lies outside the view stays whole.
            const bool overlaps = range->high > data.extent.low && range->low < data.extent.high;
            range = hasValues(guide) && overlaps && widthOf(*range) > 0
                        ? std::optional(confined(*range, data.extent))
                        : std::nullopt;
        }
        other->chart_.setView(range);
        other->update();
    }
}

void ChartLinks::showSpan(std::size_t row, std::size_t run, Span span) {
    if (const SeriesView* view = at(row, run); hasValues(view) && span.length() > 0) {
        const Range range{view->series().axis.toX(span.start), view->series().axis.toX(span.end)};
        constexpr double contextFactor = 1.3;
        setView(*view, zoomed(range, (range.low + range.high) / 2, contextFactor, view->minViewWidth()));
    }
}

void ChartLinks::resetViews() {
    for (SeriesView* view : views_) {
        view->chart_.setView({});
        view->update();
    }
}

void ChartLinks::setCrosshair(const SeriesView& source, std::optional<double> x) {
    for (SeriesView* other : views_) {
        const SeriesView* guide = at(source.row_, other->run_);
        std::optional<double> place;
        if (x && hasValues(guide)) {
            place = other == guide ? *x : other->series().axis.toX(guide->series().axis.toTime(*x));
        }
        if (std::exchange(other->crosshair_, place) != place) {
            other->update();
        }
    }
}

void ChartLinks::select(const SeriesView& source, Range range) const {
    std::vector<Span> spans;
    while (const SeriesView* view = at(source.row_, spans.size())) {
        const RunAxis& axis = view->series().axis;
        spans.push_back(hasValues(view) ? Span{axis.toTime(range.low), axis.toTime(range.high)} : Span{});
    }
    onSelect(spans);
}

void ChartLinks::showSelections(const RunSet& set) {
    for (SeriesView* view : views_) {
        view->selection_ = set.runs[view->run_].selection;
        view->update();
    }
}

} // namespace stepscope::ui
