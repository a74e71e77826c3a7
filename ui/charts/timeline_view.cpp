#include "ui/charts/timeline_view.h"

#include "core/base/error.h"
#include "core/base/units.h"
#include "ui/charts/timeline_text.h"
#include "ui/widgets/controls.h"

#include <QKeyEvent>
#include <QToolTip>

namespace stepscope::ui {

TimelineView::TimelineView() {
    nameWidget(this, "Timeline tracks");
    nameWidget(scrollBar_, "Scroll the tracks");
    scrollBar_->setSingleStep(20);
    connect(scrollBar_, &QScrollBar::valueChanged, this, qOverload<>(&QWidget::update));
    connect(scrollBar_, &QScrollBar::actionTriggered, this, [this] { kept_.reset(); });
}

void TimelineView::arrange(const TimelineFilter& filter) {
    filter_ = filter;
    kept_.reset();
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
    if (kept_) {
        scrollBar_->setValue(
            std::min(kept_->first, std::max(scrollBar_->value(), kept_->second - dataArea().height())));
    }
}

void TimelineView::keepInView(const TimelineRow& first, const TimelineRow& last) {
    kept_ = {first.top, last.top + last.height};
    fitScrollBar();
}

Range TimelineView::spanning(Span (RunTimeline::*part)() const) const {
    // An hour of a GPU log would squeeze the other runs' captured steps into one pixel.
    const auto hasTracks = [](const PlacedRun& run) { return !run.timeline->tracks().empty(); };
    const bool onlyWithTracks = part == &RunTimeline::window && std::ranges::any_of(runs_, hasTracks);
    Range range{HUGE_VAL, -HUGE_VAL};
    for (const PlacedRun& run : runs_) {
        if (onlyWithTracks && !hasTracks(run)) {
            continue;
        }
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
    const TimelineRow* found = nullptr;
    // A stream's own row comes after its GPU's.
    for (const TimelineRow& row : rows_) {
        found = row.run == run && std::ranges::count(row.tracks(), track) > 0 ? &row : found;
    }
    return found;
}

TrackInterval TimelineView::itemOf(const TimelineRow& row, const Interval& interval) const {
    const std::vector<std::size_t> tracks = row.tracks();
    for (const std::size_t track : std::span(tracks).subspan(1)) {
        const auto near = runs_[row.run].timeline->reader().intervals(track, interval.start, interval.start);
        if (std::ranges::count(near, interval) > 0) {
            return {track, interval};
        }
    }
    return {tracks.front(), interval};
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
        keepInView(*row, *row);
    }
}

void TimelineView::mark(std::optional<TimelineMark> mark) {
    marked_ = mark;
    update();
    onMark();
}

void TimelineView::revealMark() {
    if (!marked_) {
        return;
    }
    const PlacedRun& run = runs_[marked_->run];
    const Range range{run.toX(marked_->span.start), run.toX(marked_->span.end)};
    constexpr double context = 3;
    centreOn((range.low + range.high) / 2, std::max(context * widthOf(range), minViewWidth()));
    const auto ofRank = [&](const TimelineRow& row) {
        return row.run == marked_->run && row.rank == marked_->rank && row.kind != TimelineRow::Kind::RunName;
    };
    auto first = std::ranges::find_if(rows_, ofRank);
    if (first != rows_.end()) {
        const TimelineRow& last = *std::find_if(rows_.rbegin(), rows_.rend(), ofRank);
        keepInView(first[-1].kind == TimelineRow::Kind::RunName ? first[-1] : *first, last);
    }
}

void TimelineView::markIdleTime(const TimelineRow& row, Nanos time) {
    if (const Dip* dip = row.dipAt(time)) {
        mark(TimelineMark{row.run, dip->rank, dip->span});
        return;
    }
    const SpanSet busy = spansOf(row.intervals);
    const auto next = std::ranges::upper_bound(busy, time, {}, &Span::start);
    if (next != busy.begin() && next != busy.end() && next[-1].end <= time) {
        mark(TimelineMark{row.run, row.rank, {next[-1].end, next->start}});
    }
}

void TimelineView::toggle(const TimelineRow& row) {
    const auto flip = [](auto& set, auto value) {
        if (set.erase(value) == 0) {
            set.insert(value);
        }
    };
    if (row.kind == TimelineRow::Kind::Track) {
        flip(runs_[row.run].expanded, row.track);
    } else {
        flip(runs_[row.run].openRanks, row.rank);
    }
    arrange(filter_);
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
        pick(row->run, itemOf(*row, interval));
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
    if (interval != nullptr && row->kind != TimelineRow::Kind::Steps) {
        text = describeInterval(*runs_[row->run].timeline, itemOf(*row, *interval));
    } else if (interval != nullptr && interval->step != noStep) {
        text = "<b>Step " + qt(formatCount(interval->step)) + "</b><br>" +
               qt(formatDuration(toSeconds(interval->duration))) + " · " +
               qt(labelOf(static_cast<StepRole>(interval->name)));
    } else if (row != nullptr && row->expandable && position->x() < gutterWidth) {
        text = row->kind == TimelineRow::Kind::Track
                   ? "Click to show or hide the deeper levels"
                   : "Click to show or hide the rank's host threads and streams";
    } else if (row != nullptr && row->kind == TimelineRow::Kind::RunName) {
        text = html(runs_[row->run].timeline->run().info.name);
    } else if (row != nullptr && position->x() >= gutterWidth) {
        text = describeLoad(*row, runs_[row->run].toTime(xAt(position->x() + 0.5)));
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
        toggle(*row);
        return;
    }
    const Interval* interval = row != nullptr ? intervalAt(*row, position) : nullptr;
    if (interval != nullptr && row->kind != TimelineRow::Kind::Steps) {
        pick(row->run, itemOf(*row, *interval));
        return;
    }
    const std::optional<Span> step =
        interval != nullptr ? std::optional(Span{interval->start, interval->end()}) : std::nullopt;
    clearPick();
    if (step) {
        mark(TimelineMark{row->run, row->rank, *step});
    } else if (row != nullptr && row->kind != TimelineRow::Kind::RunName &&
               row->kind != TimelineRow::Kind::Steps && position.x() >= gutterWidth) {
        markIdleTime(*row, runs_[row->run].toTime(xAt(position.x() + 0.5)));
    }
}

void TimelineView::mousePressEvent(QMouseEvent* event) {
    const TimelineRow* row = rowAt(event->pos().y());
    pressed_ = row != nullptr ? std::optional(std::pair(row->run, row->rank)) : std::nullopt;
    PanZoomWidget::mousePressEvent(event);
}

bool TimelineView::event(QEvent* event) {
    // Escape clears a mark before it clears the window's selection.
    if (event->type() == QEvent::ShortcutOverride && marked_ &&
        static_cast<QKeyEvent*>(event)->key() == Qt::Key_Escape) {
        event->accept();
        return true;
    }
    return PanZoomWidget::event(event);
}

void TimelineView::resizeEvent(QResizeEvent* /*event*/) {
    fitScrollBar();
}

void TimelineView::wheelEvent(QWheelEvent* event) {
    PanZoomWidget::wheelEvent(event);
    if (!event->isAccepted()) {
        kept_.reset();
        scrollBar_->setValue(scrollBar_->value() - event->angleDelta().y() / 2);
        event->accept();
    }
}

void TimelineView::keyPressEvent(QKeyEvent* event) {
    switch (event->key()) {
    case Qt::Key_F: picked_ ? revealPick() : revealMark(); break;
    case Qt::Key_Escape: mark({}); break;
    case Qt::Key_Comma: pickNeighbour(-1); break;
    case Qt::Key_Period: pickNeighbour(1); break;
    case Qt::Key_Up: scrollBar_->triggerAction(QScrollBar::SliderSingleStepSub); break;
    case Qt::Key_Down: scrollBar_->triggerAction(QScrollBar::SliderSingleStepAdd); break;
    default: PanZoomWidget::keyPressEvent(event);
    }
}

} // namespace stepscope::ui
