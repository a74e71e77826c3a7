#include "ui/charts/timeline_painter.h"

#include "core/base/units.h"
#include "core/run/steps.h"
#include "ui/charts/timeline_load.h"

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

QColor intervalColour(const RunTimeline& timeline, TrackKind kind, std::uint32_t name) {
    const Theme& theme = Theme::current();
    if (kind == TrackKind::Phases) {
        return phaseColour(fromKey<Phase>(timeline.name(name)).value_or(Phase::Other));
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

constexpr double minLabelledWidth = 34;
constexpr double minLabelledHeight = 13;

/// Gathers a lane's kernels, given by start, into columns: each as high as it is covered, in the colour of
/// the kernel that covers most of it.
class KernelColumns {
public:
    explicit KernelColumns(int count) : columns_(static_cast<std::size_t>(count)), widest_(columns_.size()) {}

    void add(double left, double right, QRgb colour) {
        left = std::max(left, coveredUntil_);
        coveredUntil_ = std::max(coveredUntil_, right);
        // A blank column parts wide neighbours.
        constexpr double wide = 12;
        const double end = right - left > wide && right < static_cast<double>(columns_.size())
                               ? std::floor(right) - 1
                               : right;
        for (auto x = static_cast<std::size_t>(left); static_cast<double>(x) < end; ++x) {
            const auto edge = static_cast<double>(x);
            const auto share = static_cast<float>(std::min(end, edge + 1) - std::max(left, edge));
            columns_[x].share += std::max(share, 0.0F);
            if (share > widest_[x]) {
                widest_[x] = share;
                columns_[x].colour = colour;
            }
        }
    }

    /// What is searched for must show, however short it is.
    void stress(double left, QRgb colour) {
        if (const auto x = static_cast<std::size_t>(left); x < columns_.size()) {
            columns_[x] = {1, colour};
            widest_[x] = 2;
        }
    }

    [[nodiscard]] const std::vector<LoadColumn>& columns() const { return columns_; }

private:
    std::vector<LoadColumn> columns_;
    std::vector<float> widest_;
    double coveredUntil_ = 0;
};

} // namespace

QColor phaseColour(Phase phase) {
    return Theme::current().tint(Theme::current().of(phase), 0.4);
}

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
    [[nodiscard]] TrackKind kind() const {
        return row.kind == TimelineRow::Kind::Gpu ? TrackKind::GpuStream
                                                  : run.timeline->tracks()[row.track].kind;
    }

    [[nodiscard]] QRgb colourOfName(std::uint32_t name) const {
        const Theme& theme = Theme::current();
        if (isSteps()) {
            const auto role = static_cast<StepRole>(name);
            return (role == StepRole::Warmup || role == StepRole::Stub
                        ? theme.tint(theme.muted, 0.25)
                        : theme.tint(theme.run(run.colour), role == StepRole::Clean ? 0.25 : 0.45))
                .rgb();
        }
        const QColor colour = intervalColour(*run.timeline, kind(), name);
        if (run.matches.empty() || (kind() == TrackKind::Phases && !run.matches[name])) {
            return colour.rgb();
        }
        return (run.matches[name] ? theme.accent : theme.tint(theme.muted, 0.2)).rgb();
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
    if (row.kind == TimelineRow::Kind::Utilisation) {
        paintUtilisation(painter, run, row, area, span);
        return;
    }
    const bool isGpu = row.kind == TimelineRow::Kind::Gpu;
    if (isGpu) {
        paintDips(painter, row, area, span);
    }
    if (frame.isSteps()) {
        row.intervals = stepIntervals(stepsOfRank(run.timeline->run(), row.rank), span, frame.pixels);
    } else if (isTooDense(reader, row.tracks(), span)) {
        paintCoverage(frame);
        return;
    } else {
        row.intervals = mergedIntervals(reader, row.tracks(), span);
    }
    row.lanesDrawn = row.lanes;
    if (isGpu) {
        // Collectives run beside the other kernels, so they have the lower lane.
        row.laneOf.resize(row.intervals.size());
        std::ranges::transform(row.intervals, row.laneOf.begin(), [&](const Interval& interval) {
            return run.timeline->category(interval.name) == KernelCategory::Collective ? row.lanes - 1 : 0;
        });
    } else {
        row.laneOf = lanesOf(row.intervals);
    }
    // Kernels are never hidden: where more overlap than the row has lanes, the lanes get thinner.
    if (!row.laneOf.empty() && !row.expandable) {
        row.lanesDrawn = std::max(row.lanes, std::ranges::max(row.laneOf) + 1);
    }
    if (frame.isSteps() || frame.kind() != TrackKind::GpuStream) {
        paintHostIntervals(frame);
        return;
    }
    for (int lane = 0; lane < row.lanesDrawn; ++lane) {
        paintKernels(frame, lane);
    }
}

void TimelinePainter::paintCoverage(const Frame& frame) {
    const Theme& theme = Theme::current();
    const QRgb colour =
        theme
            .tint(frame.kind() == TrackKind::GpuStream ? theme.run(frame.run.colour) : theme.muted,
                  frame.kind() == TrackKind::GpuStream ? 0.7 : 0.35)
            .rgb();
    const int count = frame.area.width();
    const auto paint = [&](const Coverage& coverage) {
        paintLoad(frame.painter, frame.area.adjusted(0, 0, 0, -1),
                  loadColumns(coverage, frame.span, count, colour));
    };
    if (frame.row.kind == TimelineRow::Kind::Gpu) {
        paint(frame.row.activity->coverage);
    } else {
        paint(frame.run.timeline->reader().coverage(frame.row.track, frame.span.start, frame.span.end,
                                                    std::max<Nanos>(frame.span.length() / count, 1)));
    }
}

void TimelinePainter::paintKernels(const Frame& frame, int lane) {
    const TimelineRow& row = frame.row;
    const double scale = static_cast<double>(frame.area.width()) / frame.pixels;
    const double laneHeight = static_cast<double>(frame.area.height()) / row.lanesDrawn;
    const QRectF target(frame.area.left(), frame.area.top() + lane * laneHeight, frame.area.width(),
                        laneHeight - (laneHeight > 4 ? 1 : 0));
    std::vector<QRgb> colours(frame.run.timeline->reader().names().size());
    std::vector<std::pair<const Interval*, QRectF>> labelled;
    KernelColumns columns(frame.pixels);
    double labelledUntil = 0;
    for (std::size_t index = 0; index < row.intervals.size(); ++index) {
        const Interval& interval = row.intervals[index];
        if (row.laneOf[index] != lane) {
            continue;
        }
        QRgb& colour = colours[interval.name];
        colour = colour != 0 ? colour : frame.colourOfName(interval.name);
        const double left = frame.column(interval.start);
        const double right = frame.column(interval.end());
        columns.add(left, right, colour);
        if (!frame.run.matches.empty() && frame.run.matches[interval.name]) {
            columns.stress(left, colour);
        }
        const double from = std::max(left, labelledUntil);
        if ((right - from) * scale >= minLabelledWidth && laneHeight >= minLabelledHeight) {
            labelled.emplace_back(&interval, QRectF(target.left() + from * scale, target.top(),
                                                    (right - from) * scale, target.height()));
        }
        labelledUntil = std::max(labelledUntil, right);
    }
    paintLoad(frame.painter, target, columns.columns());
    frame.painter.setFont(uiFont(11));
    for (const auto& [interval, box] : labelled) {
        paintLabel(frame, *interval, box, colours[interval->name]);
    }
}

void TimelinePainter::paintHostIntervals(const Frame& frame) {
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
