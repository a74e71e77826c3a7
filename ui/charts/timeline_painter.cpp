#include "ui/charts/timeline_painter.h"

#include "core/base/units.h"
#include "core/run/steps.h"

#include <algorithm>

namespace stepscope::ui {
namespace {

/// Steps as intervals whose name is their role. Where they outnumber the pixels, only some are taken.
std::vector<Interval> stepIntervals(std::span<const Step> steps, Span span, int maxCount) {
    std::vector<Interval> intervals;
    if (steps.empty()) {
        return intervals;
    }
    const std::size_t first = stepIndexAt(steps, span.start);
    const std::size_t last = stepIndexAt(steps, span.end);
    const std::size_t stride = (last - first) / static_cast<std::size_t>(std::max(maxCount, 1)) + 1;
    for (std::size_t index = first; index <= last; index += stride) {
        const Step& step = steps[index];
        const Step& until = steps[std::min(index + stride - 1, last)];
        intervals.push_back({.start = step.start,
                             .duration = until.end() - step.start,
                             .name = static_cast<std::uint32_t>(step.role),
                             .step = stride == 1 ? step.index : noStep});
    }
    return intervals;
}

/// Whether the view has too many intervals to draw one by one, so that the row shows coverage instead.
bool isTooDense(TimelineReader& reader, std::size_t track, Span span) {
    constexpr std::int64_t maxSparseCount = 60'000;
    constexpr std::int64_t maxInView = 12'000;
    return reader.tracks()[track].count > maxSparseCount &&
           reader.count(track, span.start, span.end) > maxInView;
}

QColor colourOf(const RunTimeline& timeline, TrackKind kind, std::uint32_t name) {
    const Theme& theme = Theme::current();
    if (kind == TrackKind::Phases) {
        return theme.of(fromKey<Phase>(timeline.name(name)).value_or(Phase::Other));
    }
    const auto category = timeline.category(name);
    if (kind == TrackKind::GpuStream || (category && *category != KernelCategory::Other)) {
        return theme.of(category.value_or(KernelCategory::Other));
    }
    // Host work stays grey, in shades that tell neighbours apart, so that colour means a category.
    constexpr std::size_t shades = 4;
    const auto shade = static_cast<double>(std::hash<std::string>{}(timeline.name(name)) % shades);
    return theme.tint(theme.muted, 0.22 + 0.07 * shade);
}

} // namespace

struct TimelinePainter::Frame {
    QPainter& painter;
    const PlacedRun& run;
    const TimelineRow& row;
    QRect area;
    Span span;
    int pixels = 0; ///< Device pixels across the area.

    [[nodiscard]] double column(Nanos time) const {
        return std::clamp(static_cast<double>(time - span.start) / static_cast<double>(span.length()), 0.0,
                          1.0) *
               pixels;
    }
    [[nodiscard]] bool isSteps() const { return row.kind == TimelineRow::Kind::Steps; }
    [[nodiscard]] TrackKind kind() const { return run.timeline->tracks()[row.track].kind; }

    [[nodiscard]] QRgb colourOfName(std::uint32_t name) const {
        const Theme& theme = Theme::current();
        if (isSteps()) {
            const auto role = static_cast<StepRole>(name);
            return (role == StepRole::Warmup || role == StepRole::Stub
                        ? theme.tint(theme.muted, 0.25)
                        : theme.tint(theme.run(run.colour), role == StepRole::Clean ? 0.25 : 0.45))
                .rgb();
        }
        const QColor colour = colourOf(*run.timeline, kind(), name);
        if (run.matches.empty()) {
            return colour.rgb();
        }
        return (run.matches[name] ? theme.accent : theme.tint(theme.muted, 0.15)).rgb();
    }
};

void TimelinePainter::paintRow(QPainter& painter, const PlacedRun& run, TimelineRow& row, const QRect& area,
                               Range view) {
    const Span span{run.toTime(view.low), run.toTime(view.high) + 1};
    const Frame frame{painter, run,  row,
                      area,    span, qRound(area.width() * painter.device()->devicePixelRatioF())};
    TimelineReader& reader = run.timeline->reader();
    row.intervals.clear();
    if (frame.pixels <= 0) {
        return;
    }
    if (frame.isSteps()) {
        row.intervals = stepIntervals(stepsOfRank(run.timeline->run(), row.rank), span, frame.pixels);
    } else if (isTooDense(reader, row.track, span)) {
        paintCoverage(frame, reader.coverage(row.track, span.start, span.end,
                                             std::max<Nanos>(span.length() / area.width(), 1)));
        return;
    } else {
        row.intervals = reader.intervals(row.track, span.start, span.end);
    }
    row.laneOf = lanesOf(row.intervals);
    row.lanesDrawn = row.lanes;
    // Kernels are never hidden: where more overlap than the row has lanes, the lanes get thinner.
    if (!row.laneOf.empty() && !row.expandable) {
        row.lanesDrawn = std::max(row.lanes, std::ranges::max(row.laneOf) + 1);
    }
    paintIntervals(frame);
}

void TimelinePainter::paintCoverage(const Frame& frame, const Coverage& coverage) {
    const Theme& theme = Theme::current();
    const QColor colour =
        frame.kind() == TrackKind::GpuStream ? theme.run(frame.run.colour) : theme.tint(theme.muted, 0.5);
    QImage line(frame.area.width(), 1, QImage::Format_RGB32);
    const auto binAt = [&](int x) {
        const Nanos time =
            frame.span.start + std::llround(static_cast<double>(frame.span.length()) * x / line.width());
        return std::clamp<std::ptrdiff_t>((time - coverage.start) / coverage.binWidth, 0,
                                          std::ssize(coverage.bins));
    };
    for (int x = 0; x < line.width(); ++x) {
        const auto first = coverage.bins.begin() + binAt(x);
        const auto end = coverage.bins.begin() + binAt(x + 1);
        const double busy = first == end ? 0
                                         : std::accumulate(first, end, 0.0) /
                                               static_cast<double>(end - first) / Coverage::full;
        line.setPixel(x, 0, theme.tint(colour, busy > 0 ? 0.15 + 0.85 * busy : 0).rgb());
    }
    frame.painter.drawImage(frame.area.adjusted(0, 0, 0, -1), line);
}

void TimelinePainter::paintIntervals(const Frame& frame) {
    const TimelineRow& row = frame.row;
    QImage lines(frame.pixels, row.lanesDrawn, QImage::Format_RGB32);
    lines.fill(Theme::current().surface);
    const double scale = static_cast<double>(frame.area.width()) / frame.pixels;
    const double laneHeight = static_cast<double>(frame.area.height()) / row.lanesDrawn;
    std::vector<QRgb> colours(frame.isSteps() ? enumNames<StepRole>.size()
                                              : frame.run.timeline->reader().names().size());
    std::vector<std::tuple<const Interval*, QRectF, QRgb>> labelled;
    auto* const pixels = reinterpret_cast<QRgb*>(lines.bits());
    for (std::size_t index = 0; index < row.intervals.size(); ++index) {
        const Interval& interval = row.intervals[index];
        const int lane = row.laneOf[index];
        const int left = static_cast<int>(frame.column(interval.start));
        if (lane >= row.lanesDrawn || left == frame.pixels || interval.end() < frame.span.start) {
            continue;
        }
        int width = std::max(static_cast<int>(frame.column(interval.end())) - left, 1);
        width -= width > 3 ? 1 : 0;
        QRgb& colour = colours[interval.name];
        colour = colour != 0 ? colour : frame.colourOfName(interval.name);
        std::fill_n(pixels + lane * frame.pixels + left, width, colour);
        constexpr double minLabelledWidth = 34;
        constexpr double minLabelledHeight = 13;
        if (width * scale >= minLabelledWidth && laneHeight >= minLabelledHeight) {
            labelled.emplace_back(&interval,
                                  QRectF(frame.area.left() + left * scale,
                                         frame.area.top() + lane * laneHeight, width * scale, laneHeight - 1),
                                  colour);
        }
    }
    for (int lane = 0; lane < row.lanesDrawn; ++lane) {
        const QRectF target(frame.area.left(), frame.area.top() + lane * laneHeight, frame.area.width(),
                            laneHeight - (laneHeight > 4 ? 1 : 0));
        frame.painter.drawImage(target, lines, QRectF(0, lane, frame.pixels, 1));
    }
    frame.painter.setFont(uiFont(11));
    for (const auto& [interval, box, colour] : labelled) {
        paintLabel(frame, *interval, box, colour);
    }
}

void TimelinePainter::paintLabel(const Frame& frame, const Interval& interval, const QRectF& box,
                                 QRgb background) {
    // Text layout is slow, so labels are cached. Widths are rounded down to get more cache hits.
    constexpr int widthStep = 14;
    constexpr int maxLabelWidth = 420;
    constexpr int inset = 3;
    const int room =
        std::min(static_cast<int>(box.width()) - 2 * inset, maxLabelWidth) / widthStep * widthStep;
    const quint64 what = frame.isSteps() ? static_cast<quint32>(interval.step) : interval.name;
    const quint64 where =
        frame.row.run << 24U | (frame.isSteps() ? frame.row.rank + 8 : static_cast<int>(frame.kind()));
    if (constexpr qsizetype maxKept = 4000; labels_.size() > maxKept) {
        labels_.clear();
    }
    QStaticText& label = labels_[{where << 32U | what, room}];
    if (label.text().isEmpty()) {
        QString text;
        if (frame.isSteps()) {
            const auto role = static_cast<StepRole>(interval.name);
            text = (room > 4 * widthStep ? "Step " : "") + qt(formatCount(interval.step));
            if (constexpr int minDetailWidth = 112; room >= minDetailWidth) {
                text += " · " + qt(formatDuration(toSeconds(interval.duration))) +
                        (role == StepRole::Clean || room < 2 * minDetailWidth
                             ? ""
                             : " · " + qt(labelOf(role)).toLower());
            }
        } else {
            text = frame.run.timeline->shortName(frame.kind(), interval.name)
                       .left(maxLabelWidth / 4)
                       .simplified();
        }
        label.setTextFormat(Qt::PlainText);
        label.setText(frame.painter.fontMetrics().elidedText(text, Qt::ElideRight, room));
    }
    constexpr int minGrayForDarkText = 140;
    frame.painter.setPen(qGray(background) > minGrayForDarkText ? Theme::light().text : QColor(Qt::white));
    frame.painter.drawStaticText(
        QPointF(box.left() + inset, box.center().y() - frame.painter.fontMetrics().height() / 2.0), label);
}

} // namespace stepscope::ui
