#include "ui/charts/chart_views.h"

#include "ui/charts/row_painter.h"
#include "ui/widgets/controls.h"

#include <QAction>
#include <QKeyEvent>
#include <QMessageBox>
#include <QToolTip>

namespace stepscope::ui {
namespace {

constexpr int fullPlotHeight = 132;

/// A live run may change or replace the view while the dialog is open, so the image has a chart of its own.
void addImageActions(QWidget* view, const std::function<std::unique_ptr<Chart>()>& copyChart) {
    view->setContextMenuPolicy(Qt::ActionsContextMenu);
    for (const QString suffix : {"png", "svg"}) {
        view->addAction("Save chart as " + suffix.toUpper() + "…", view, [view, copyChart, suffix] {
            constexpr int minImageWidth = 640;
            const std::unique_ptr<Chart> chart = copyChart();
            chart->setTheme(Theme::current());
            const int width = std::max(view->width(), minImageWidth);
            QWidget* window = view->window();
            const QString path = askSavePath(window, "Save chart", chart->title().toLower(), suffix);
            try {
                if (!path.isEmpty()) {
                    saveChartImage(*chart, width, toPath(path));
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

double middleOf(Range range) {
    return (range.low + range.high) / 2;
}

} // namespace

BarView::BarView(const QString& name) {
    nameWidget(this, name);
    setAttribute(Qt::WA_OpaquePaintEvent);
    addImageActions(this, [this] { return std::make_unique<BarChart>(chart_.data()); });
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

SeriesView::SeriesView(ChartLinks& links, ChartKind kind, Form form)
    : links_(links), kind_(kind),
      chart_(form == Form::Full ? std::make_unique<SeriesChart>(fullPlotHeight) : nullptr) {
    links.add(this);
    addImageActions(this, [this] {
        auto chart = std::make_unique<SeriesChart>(fullPlotHeight);
        chart->setData(data_);
        chart->setView(view());
        return chart;
    });
}

void SeriesView::setData(std::shared_ptr<const SeriesData> values, std::size_t run,
                         std::optional<std::string> note) {
    data_ = std::move(values);
    run_ = run;
    note_ = std::move(note);
    nameWidget(this,
               qt(data_->title + (data_->isOverlay ? "" : " of " + data_->run->analysis.run.info.name)));
    setAccessibleDescription(qt(data_->whyEmpty));
    setFocusPolicy(data_->hasValues() ? Qt::StrongFocus : Qt::NoFocus);
    if (chart_) {
        chart_->setData(data_);
        setFixedHeight(chart_->heightFor(width()));
    }
    update();
}

Range SeriesView::view() const {
    return links_.viewOf(kind_, data_.get()).value_or(data_->extent);
}

void SeriesView::requestView(Range view) {
    links_.setView(*this, view);
}

QRect SeriesView::dataArea() const {
    return chart_ ? chart_->dataArea(rect()) : stripArea(rect(), note_.has_value());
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

/// A dip may be a pixel wide, so one that is a few away counts.
double SeriesView::slack() const {
    return xAt(3) - xAt(0);
}

void SeriesView::showDetails(double x) {
    links_.setCrosshair(*this, x);
    QToolTip::showText(mapToGlobal(QPoint(qRound(pixelAt(x)), dataArea().bottom())),
                       detailsAt(series(), x, slack()), this);
}

void SeriesView::hoverAt(std::optional<QPoint> position) {
    if (!position || !dataArea().contains(*position) || !data_->hasValues()) {
        links_.setCrosshair(*this, {});
        QToolTip::hideText();
        unsetCursor();
        return;
    }
    const double x = xAt(position->x());
    const Band* band = data_->dipNear(x, slack());
    setCursor(band != nullptr && band->dip->cause ? Qt::PointingHandCursor : Qt::ArrowCursor);
    showDetails(x);
}

void SeriesView::clickAt(QPoint position) {
    if (dataArea().contains(position)) {
        open(data_->dipNear(xAt(position.x()), slack()));
    }
}

void SeriesView::open(const Band* band) {
    if (band == nullptr) {
        return;
    }
    setAccessibleDescription(describeDip(*band));
    if (band->dip->cause) {
        QToolTip::hideText();
        links_.onOpenDip(run_, Dip(*band->dip));
    } else {
        showDetails(middleOf(band->x));
    }
}

void SeriesView::stepToDip(bool forward) {
    const std::vector<Band>& dips = data_->dips;
    const double from = crosshair_.value_or(forward ? view().low : view().high);
    const auto middle = [](const Band& band) { return middleOf(band.x); };
    const auto next = forward ? std::ranges::upper_bound(dips, from, {}, middle)
                              : std::ranges::lower_bound(dips, from, {}, middle);
    if (next == (forward ? dips.end() : dips.begin())) {
        return;
    }
    const Band& band = forward ? *next : *std::prev(next);
    if (const double x = middle(band); x < view().low || x > view().high) {
        requestView({x - widthOf(view()) / 2, x + widthOf(view()) / 2});
    }
    setAccessibleDescription(describeDip(band));
    showDetails(middle(band));
}

void SeriesView::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (key == Qt::Key_Comma || key == Qt::Key_Period) {
        stepToDip(key == Qt::Key_Period);
    } else if ((key == Qt::Key_Return || key == Qt::Key_Enter) && !data_->dips.empty()) {
        const auto inView = [this](const Band& band) {
            return std::min(band.x.high, view().high) - std::max(band.x.low, view().low);
        };
        const Band* reached = crosshair_ ? data_->dipNear(*crosshair_, slack()) : nullptr;
        const Band& longest = *std::ranges::max_element(data_->dips, {}, inView);
        open(reached == nullptr && inView(longest) > 0 ? &longest : reached);
    } else {
        PanZoomWidget::keyPressEvent(event);
    }
}

void SeriesView::paintCrosshair(QPainter& painter, double x) const {
    if (x < view().low || x > view().high) {
        return;
    }
    const Theme& theme = Theme::current();
    const QRect area = dataArea();
    painter.fillRect(QRectF(pixelAt(x), area.top(), 1, area.height()), theme.text);
    const QString readout = readoutAt(series(), x);
    if (readout.isEmpty()) {
        return;
    }
    painter.setFont(uiFont(chart_ ? 12 : 11));
    QRect box(0, 0, painter.fontMetrics().horizontalAdvance(readout) + 8, chart_ ? Chart::titleHeight : 16);
    // In a strip it covers data, so it keeps away from the crosshair.
    const bool onLeft = !chart_ && pixelAt(x) > area.center().x();
    box.moveLeft(onLeft ? area.left() : area.right() + 1 - box.width());
    painter.fillRect(box, theme.surface);
    painter.setPen(theme.text);
    painter.drawText(box, Qt::AlignCenter, readout);
}

void SeriesView::paintEvent(QPaintEvent* /*event*/) {
    Canvas canvas(*this);
    QPainter& painter = canvas.painter();
    if (chart_) {
        chart_->setView(view());
        paintChart(canvas, *chart_, rect());
    } else {
        painter.fillRect(rect(), Theme::current().surface);
        RowPainter(painter, Theme::current()).drawSeries(*data_, view(), rect(), note_);
    }
    if (!data_->hasValues()) {
        return;
    }
    const auto selected = links_.selectionOf(run_);
    const RunAxis& axis = series().axis;
    paintSelection(painter, selected
                                ? std::optional(Range{axis.toX(selected->start), axis.toX(selected->end)})
                                : std::nullopt);
    if (crosshair_) {
        paintCrosshair(painter, *crosshair_);
    }
    drawFocusRing(painter, *this, dataArea().adjusted(-2, -2, 2, 2));
}

void SeriesView::resizeEvent(QResizeEvent* /*event*/) {
    if (chart_) {
        setFixedHeight(chart_->heightFor(width()));
    }
}

void ChartLinks::add(SeriesView* view) {
    std::erase(views_, nullptr);
    views_.emplace_back(view);
}

const SeriesData* ChartLinks::chartOf(ChartKind kind, std::size_t run) const {
    const auto found = charts_.find(kind);
    const bool exists =
        found != charts_.end() && run < found->second.size() && found->second[run]->hasValues();
    return exists ? found->second[run].get() : nullptr;
}

ChartLinks::AxisKey ChartLinks::keyOfAxis(ChartKind kind, const SeriesData* chart) {
    return {kind, chart != nullptr && chart->hasOwnAxis ? chart->run->path : ""};
}

std::optional<Range> ChartLinks::viewOf(ChartKind kind, const SeriesData* chart) const {
    const auto found = ranges_.find(keyOfAxis(kind, chart));
    return found == ranges_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Span> ChartLinks::selectionOf(std::size_t run) const {
    return run < selections_.size() ? selections_[run] : std::nullopt;
}

void ChartLinks::redraw() {
    std::erase(views_, nullptr);
    for (SeriesView* view : views_) {
        view->update();
    }
    onViewChanged();
}

void ChartLinks::setView(const SeriesView& source, Range view) {
    const SeriesData& touched = source.series();
    if (!touched.hasValues()) {
        return;
    }
    ranges_.clear();
    if (widthOf(view) < widthOf(touched.extent)) {
        view = confined(view, touched.extent);
        const Span span{touched.axis.toTime(view.low), touched.axis.toTime(view.high)};
        for (const auto& [kind, charts] : charts_) {
            const SeriesData* guide = chartOf(kind, source.run_);
            const Range range =
                guide != nullptr ? Range{guide->axis.toX(span.start), guide->axis.toX(span.end)} : Range{};
            // A captured window that lies outside the view stays whole.
            if (widthOf(range) > 0 && range.high > guide->extent.low && range.low < guide->extent.high) {
                ranges_[keyOfAxis(kind, guide)] = confined(range, guide->extent);
            }
        }
        ranges_[keyOfAxis(source.kind_, &touched)] = view;
    }
    redraw();
}

void ChartLinks::showSpan(const SeriesView& source, Span span) {
    const Range range{source.series().axis.toX(span.start), source.series().axis.toX(span.end)};
    if (widthOf(range) > 0) {
        constexpr double contextFactor = 1.3;
        setView(source, zoomed(range, middleOf(range), contextFactor, source.minViewWidth()));
    }
    setCrosshair(source, middleOf(range));
}

void ChartLinks::resetViews() {
    ranges_.clear();
    redraw();
}

void ChartLinks::setCrosshair(const SeriesView& source, std::optional<double> x) {
    std::erase(views_, nullptr);
    for (SeriesView* other : views_) {
        const SeriesData* guide = chartOf(source.kind_, other->run_);
        std::optional<double> place;
        if (x && guide != nullptr) {
            place = other->kind_ == source.kind_ ? *x : other->series().axis.toX(guide->axis.toTime(*x));
        }
        if (std::exchange(other->crosshair_, place) != place) {
            other->update();
        }
    }
}

void ChartLinks::select(const SeriesView& source, Range range) const {
    std::vector<Span> spans(selections_.size());
    for (std::size_t run = 0; run < spans.size(); ++run) {
        if (const SeriesData* data = chartOf(source.kind_, run)) {
            spans[run] = {data->axis.toTime(range.low), data->axis.toTime(range.high)};
        }
    }
    onSelect(spans);
}

void ChartLinks::showSelections(const RunSet& set) {
    selections_.resize(set.runs.size());
    std::ranges::transform(set.runs, selections_.begin(), &ShownRun::selection);
    redraw();
}

} // namespace stepscope::ui
