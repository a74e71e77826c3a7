#include "ui/charts/timeline_view.h"

#include "core/base/error.h"
#include "core/base/units.h"
#include "core/report/metrics.h"
#include "ui/models/ticks.h"
#include "ui/widgets/controls.h"

#include <QKeyEvent>
#include <QToolTip>

namespace stepscope::ui {
namespace {

constexpr int gutterWidth = 156;
constexpr int stripHeight = 16;
constexpr int rulerBottom = stripHeight + 22;
constexpr int scrollBarWidth = 12;

} // namespace

QString describeInterval(const RunTimeline& timeline, const TrackInterval& item) {
    const Interval& interval = item.interval;
    const TrackInfo& track = timeline.tracks()[item.track];
    QStringList facts{qt(formatDuration(toSeconds(interval.duration)))};
    if (const auto category = timeline.category(interval.name)) {
        facts << qt(labelOf(*category));
    }
    if (interval.step != noStep) {
        facts << (track.kind == TrackKind::GpuStream ? "launched in step " : "step ") +
                     qt(formatCount(interval.step));
    }
    if (track.kind != TrackKind::Phases) {
        facts << html(track.lane);
    }
    constexpr qsizetype maxLength = 140;
    QString text = "<b>" +
                   shortened(timeline.shortName(track.kind, interval.name), maxLength).toHtmlEscaped() +
                   "</b><br>" + facts.join(" · ");
    if (interval.detail != 0) {
        text += " · inputs " + shortened(qt(timeline.name(interval.detail)), maxLength).toHtmlEscaped();
    }
    return text;
}

TimelineView::TimelineView() {
    nameWidget(this, "Timeline tracks");
    nameWidget(scrollBar_, "Scroll the tracks");
    scrollBar_->setSingleStep(20);
    connect(scrollBar_, &QScrollBar::valueChanged, this, qOverload<>(&QWidget::update));
}

void TimelineView::arrange(const TimelineFilter& filter) {
    filter_ = filter;
    rows_ = layOutTimeline(runs_, filter);
    rowPainter_.forgetLabels();
    fitScrollBar();
    update();
}

void TimelineView::fitScrollBar() {
    const int needed = rows_.empty() ? 0 : rows_.back().top + rows_.back().height + 8;
    scrollBar_->setGeometry(width() - scrollBarWidth, rulerBottom, scrollBarWidth, dataArea().height());
    scrollBar_->setRange(0, std::max(0, needed - dataArea().height()));
    scrollBar_->setPageStep(dataArea().height());
    scrollBar_->setVisible(scrollBar_->maximum() > 0);
}

Range TimelineView::spanning(Span (RunTimeline::*part)() const) const {
    Range range{HUGE_VAL, -HUGE_VAL};
    for (const PlacedRun& run : runs_) {
        const Span span = std::invoke(part, *run.timeline);
        range = {std::min(range.low, run.toX(span.start)), std::max(range.high, run.toX(span.end))};
    }
    return widthOf(range) > 0 ? range : Range{0, 1};
}

void TimelineView::resetView() {
    requestView(spanning(&RunTimeline::window));
}

void TimelineView::requestView(Range view) {
    view_ = confined(view, extent());
    update();
}

QRect TimelineView::dataArea() const {
    return rect().adjusted(gutterWidth, rulerBottom, -scrollBarWidth, 0);
}

QRect TimelineView::areaOf(const TimelineRow& row) const {
    return {gutterWidth, rulerBottom + row.top - scrollBar_->value(), dataArea().width(), row.height};
}

const TimelineRow* TimelineView::rowAt(int y) const {
    const auto row =
        std::ranges::find_if(rows_, [&](const TimelineRow& other) { return areaOf(other).bottom() >= y; });
    return row != rows_.end() && y >= std::max(areaOf(*row).top(), rulerBottom) ? &*row : nullptr;
}

const TimelineRow* TimelineView::rowOfTrack(std::size_t run, std::size_t track) const {
    const auto row = std::ranges::find_if(rows_, [&](const TimelineRow& other) {
        return other.kind == TimelineRow::Kind::Track && other.run == run && other.track == track;
    });
    return row != rows_.end() ? &*row : nullptr;
}

const Interval* TimelineView::intervalAt(const TimelineRow& row, QPoint position) const {
    const int lane = (position.y() - areaOf(row).top()) * row.lanesDrawn / row.height;
    const PlacedRun& run = runs_[row.run];
    const Nanos time = run.toTime(xAt(position.x() + 0.5));
    Nanos nearest = run.toTime(xAt(position.x() + 3)) - time;
    const Interval* found = nullptr;
    for (std::size_t index = 0; index < row.intervals.size() && position.x() >= gutterWidth; ++index) {
        const Interval& interval = row.intervals[index];
        const Nanos distance = std::max({interval.start - time, time - interval.end(), Nanos{0}});
        if (row.laneOf[index] == lane && distance <= nearest) {
            nearest = distance;
            found = &interval;
        }
    }
    return found;
}

QRectF TimelineView::boxOf(std::size_t run, const TrackInterval& item) const {
    const TimelineRow* row = rowOfTrack(run, item.track);
    if (row == nullptr) {
        return {};
    }
    const auto drawn = std::ranges::find(row->intervals, item.interval);
    const int lane = drawn == row->intervals.end()
                         ? 0
                         : row->laneOf[static_cast<std::size_t>(drawn - row->intervals.begin())];
    const double laneHeight = static_cast<double>(row->height) / row->lanesDrawn;
    const auto pixelOf = [&](Nanos time) { return std::clamp(pixelAt(runs_[run].toX(time)), -1e4, 1e4); };
    const double left = pixelOf(item.interval.start);
    return {left, areaOf(*row).top() + std::min(lane, row->lanesDrawn - 1) * laneHeight,
            std::max(pixelOf(item.interval.end()) - left, 1.0), laneHeight - 1};
}

void TimelineView::pick(std::size_t run, const TrackInterval& item) {
    picked_ = {run, item, std::nullopt};
    RunTimeline& timeline = *runs_[run].timeline;
    try {
        if (timeline.tracks()[item.track].kind == TrackKind::GpuStream) {
            picked_->launcher = findLauncher(timeline.reader(), item);
        }
    } catch (const Error& error) {
        onProblem(error.what());
    }
    update();
    onPick();
}

void TimelineView::clearPick() {
    picked_.reset();
    update();
    onPick();
}

void TimelineView::revealPick() {
    if (!picked_) {
        return;
    }
    PlacedRun& run = runs_[picked_->run];
    const Range range{run.toX(picked_->item.interval.start), run.toX(picked_->item.interval.end())};
    centreOn((range.low + range.high) / 2,
             std::max(std::clamp(widthOf(view_), 1.5 * widthOf(range), 12 * widthOf(range)), 1e-5));
    run.expanded.insert(picked_->item.track);
    arrange(filter_);
    if (const TimelineRow* row = rowOfTrack(picked_->run, picked_->item.track)) {
        scrollBar_->setValue(
            std::min(row->top, std::max(scrollBar_->value(), row->top + row->height - dataArea().height())));
    }
}

void TimelineView::pickNeighbour(int direction) {
    const TimelineRow* row = picked_ ? rowOfTrack(picked_->run, picked_->item.track) : nullptr;
    if (row == nullptr) {
        return;
    }
    const auto next =
        std::ranges::find(row->intervals, picked_->item.interval) - row->intervals.begin() + direction;
    if (next >= 0 && next < std::ssize(row->intervals)) {
        const Interval interval = row->intervals[static_cast<std::size_t>(next)];
        centreOn(runs_[row->run].toX(interval.start + interval.duration / 2), widthOf(view_));
        pick(row->run, {row->track, interval});
    }
}

void TimelineView::selectRange(Range range) {
    std::vector<Span> spans;
    spans.reserve(runs_.size());
    for (const PlacedRun& run : runs_) {
        spans.push_back({run.toTime(range.low), run.toTime(range.high)});
    }
    onSelect(spans);
}

void TimelineView::hoverAt(std::optional<QPoint> position) {
    const TimelineRow* row = position ? rowAt(position->y()) : nullptr;
    const Interval* interval = row != nullptr ? intervalAt(*row, *position) : nullptr;
    QString text;
    if (interval != nullptr && row->kind == TimelineRow::Kind::Track) {
        text = describeInterval(*runs_[row->run].timeline, {row->track, *interval});
    } else if (interval != nullptr && interval->step != noStep) {
        text = "<b>Step " + qt(formatCount(interval->step)) + "</b><br>" +
               qt(formatDuration(toSeconds(interval->duration))) + " · " +
               qt(labelOf(static_cast<StepRole>(interval->name)));
    } else if (row != nullptr && row->expandable && position->x() < gutterWidth) {
        text = "Click to show or hide the deeper levels";
    }
    QToolTip::showText(mapToGlobal(position.value_or(QPoint())) + QPoint(8, 8),
                       text.isEmpty() ? text : "<p style='white-space:pre'>" + text + "</p>", this);
}

void TimelineView::clickAt(QPoint position) {
    if (position.y() < stripHeight) {
        const double x = extent().low + widthOf(extent()) * (position.x() - gutterWidth) / dataArea().width();
        centreOn(x, widthOf(view_));
        return;
    }
    const TimelineRow* row = rowAt(position.y());
    if (row != nullptr && row->expandable && position.x() < gutterWidth) {
        if (auto& expanded = runs_[row->run].expanded; expanded.erase(row->track) == 0) {
            expanded.insert(row->track);
        }
        arrange(filter_);
        return;
    }
    const Interval* interval = row != nullptr ? intervalAt(*row, position) : nullptr;
    if (interval != nullptr && row->kind == TimelineRow::Kind::Track) {
        pick(row->run, {row->track, *interval});
    } else {
        clearPick();
    }
}

void TimelineView::paintHeader(QPainter& painter) const {
    const Theme& theme = Theme::current();
    const QRect area = dataArea();
    const auto fillStrip = [&, whole = extent()](Range part, int inset, const QColor& colour) {
        const double left =
            std::clamp((part.low - whole.low) / widthOf(whole) * area.width(), 0.0, area.width() - 3.0);
        const double length =
            std::clamp(widthOf(part) / widthOf(whole) * area.width(), 3.0, area.width() - left);
        painter.fillRect(QRectF(area.left() + left, inset + 2, length, stripHeight - 2 * inset), colour);
    };
    fillStrip(extent(), 4, theme.grid);
    fillStrip(spanning(&RunTimeline::window), 4, theme.tint(theme.muted, 0.45));
    fillStrip(view_, 6, theme.accent);
    painter.setFont(uiFont(11));
    painter.setPen(theme.muted);
    painter.drawText(QRect(12, 2, gutterWidth, stripHeight), Qt::AlignVCenter, "Whole run");
    painter.drawText(QRect(12, stripHeight, gutterWidth, rulerBottom - stripHeight), Qt::AlignVCenter,
                     qt(formatDuration(widthOf(view_))) + " in view");
    for (const Tick& tick : ticksFor(view_, Unit::Seconds, area.width() / 130)) {
        const double x = pixelAt(tick.value);
        painter.fillRect(QRectF(x, stripHeight + 6, 1, rulerBottom - stripHeight - 6), theme.border);
        if (x + painter.fontMetrics().horizontalAdvance(tick.label) + 4 < width()) {
            painter.drawText(QPointF(x + 4, rulerBottom - 6), tick.label);
        }
    }
    painter.fillRect(0, rulerBottom - 1, width(), 1, theme.border);
}

void TimelineView::paintRowLabel(QPainter& painter, const TimelineRow& row) const {
    const Theme& theme = Theme::current();
    const PlacedRun& run = runs_[row.run];
    const QRect area = areaOf(row);
    painter.setPen(row.kind == TimelineRow::Kind::Track ? theme.muted : theme.text);
    if (row.kind == TimelineRow::Kind::RunName) {
        painter.fillRect(0, area.top(), width(), area.height(), theme.window);
        painter.fillRect(0, area.top(), 4, area.height(), theme.run(run.colour));
        painter.setFont(uiFont(13, true));
        QRect used;
        painter.drawText(QRect(12, area.top(), width(), area.height()), Qt::AlignVCenter | Qt::TextSingleLine,
                         painter.fontMetrics().elidedText(row.label, Qt::ElideMiddle, width() / 2), &used);
        painter.setFont(uiFont(12));
        painter.setPen(theme.muted);
        painter.drawText(QRect(used.right() + 12, area.top(), width(), area.height()),
                         Qt::AlignVCenter | Qt::TextSingleLine, qt(describeSetup(run.timeline->run())));
        return;
    }
    painter.setFont(uiFont(11, row.kind == TimelineRow::Kind::Steps));
    const QRect box(12, area.top(), gutterWidth - 18, 17);
    painter.drawText(box, Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(row.label, Qt::ElideRight, box.width() - 12));
    if (row.expandable) {
        painter.drawText(box, Qt::AlignVCenter | Qt::AlignRight,
                         run.expanded.contains(row.track) ? "−" : "+");
    }
}

void TimelineView::paintPick(QPainter& painter) const {
    painter.setClipRect(dataArea());
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(Theme::current().text, 1.5));
    const QRectF box = boxOf(picked_->run, picked_->item);
    painter.drawRect(box);
    if (const QRectF from = picked_->launcher ? boxOf(picked_->run, *picked_->launcher) : QRectF();
        !from.isEmpty() && !box.isEmpty()) {
        painter.drawRect(from);
        painter.drawLine(QPointF(from.center().x(), from.bottom()), box.topLeft());
    }
}

void TimelineView::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), Theme::current().surface);
    paintHeader(painter);
    painter.setClipRect(rect().adjusted(0, rulerBottom, 0, 0));
    for (TimelineRow& row : rows_) {
        if (!areaOf(row).intersects(dataArea())) {
            row.intervals = std::vector<Interval>();
            continue;
        }
        paintRowLabel(painter, row);
        try {
            if (row.kind != TimelineRow::Kind::RunName) {
                rowPainter_.paintRow(painter, runs_[row.run], row, areaOf(row), view_);
            }
        } catch (const Error& error) {
            painter.setPen(Theme::current().bad);
            painter.drawText(areaOf(row), Qt::AlignVCenter, error.what());
        }
    }
    std::optional<Range> selected;
    if (!runs_.empty() && runs_.front().selection) {
        const PlacedRun& first = runs_.front();
        selected = {first.toX(first.selection->start), first.toX(first.selection->end)};
    }
    paintSelection(painter, selected);
    if (picked_) {
        paintPick(painter);
    }
}

void TimelineView::resizeEvent(QResizeEvent* /*event*/) {
    fitScrollBar();
}

void TimelineView::wheelEvent(QWheelEvent* event) {
    PanZoomWidget::wheelEvent(event);
    if (!event->isAccepted()) {
        scrollBar_->setValue(scrollBar_->value() - event->angleDelta().y() / 2);
        event->accept();
    }
}

void TimelineView::keyPressEvent(QKeyEvent* event) {
    switch (event->key()) {
    case Qt::Key_F: revealPick(); break;
    case Qt::Key_Comma: pickNeighbour(-1); break;
    case Qt::Key_Period: pickNeighbour(1); break;
    case Qt::Key_Up: scrollBar_->triggerAction(QScrollBar::SliderSingleStepSub); break;
    case Qt::Key_Down: scrollBar_->triggerAction(QScrollBar::SliderSingleStepAdd); break;
    default: PanZoomWidget::keyPressEvent(event);
    }
}

} // namespace stepscope::ui
