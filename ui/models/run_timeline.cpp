#include "ui/models/run_timeline.h"

#include "core/report/run_axis.h"
#include "core/run/steps.h"
#include "core/trace/kernel_names.h"

#include <algorithm>
#include <set>

namespace stepscope::ui {
namespace {

void widen(std::optional<Span>& span, Span other) {
    span = span ? Span{std::min(span->start, other.start), std::max(span->end, other.end)} : other;
}

/// A stretch in which the track has about `count` intervals.
Nanos durationOfIntervals(const TrackInfo& track, std::int64_t count) {
    return (track.last - track.first) / (track.count / count + 1) + 1;
}

} // namespace

RunTimeline::RunTimeline(std::shared_ptr<const LoadedRun> loaded)
    : loaded_(std::move(loaded)), reader_(loaded_->path), categories_(reader_.names().size()) {
    std::map<std::string_view, KernelCategory> known;
    for (const Kernel& kernel : run().kernels) {
        known.emplace(kernel.name, kernel.category);
    }
    for (std::size_t index = 0; index < categories_.size(); ++index) {
        if (const auto found = known.find(reader_.names()[index]); found != known.end()) {
            categories_[index] = found->second;
        }
    }
    measureTracks();
}

void RunTimeline::measureTracks() {
    std::optional<Span> captured;
    std::optional<Span> whole;
    for (std::size_t index = 0; index < tracks().size(); ++index) {
        const TrackInfo& track = tracks()[index];
        constexpr std::int64_t sampled = 30'000;
        const auto lanes =
            lanesOf(reader_.intervals(index, track.first, track.first + durationOfIntervals(track, sampled)));
        depths_.push_back(lanes.empty() ? 1 : std::ranges::max(lanes) + 1);
        if (track.count > 0) {
            widen(whole, {track.first, track.last});
        }
        if (track.count > 0 && track.kind != TrackKind::Phases) {
            widen(captured, {track.first, track.last});
        }
    }
    if (const auto steps = firstRankSteps(run()); !steps.empty()) {
        widen(whole, {steps.front().start, steps.back().end()});
        constexpr std::size_t firstSteps = 12;
        captured =
            captured.value_or(Span{steps.front().start, steps[std::min(firstSteps, steps.size()) - 1].end()});
    }
    extent_ = whole.value_or(Span{0, second});
    window_ = captured.value_or(extent_);
}

std::vector<int> RunTimeline::ranks() const {
    const std::vector<int> withSteps = ranksOf(run());
    std::set<int> all(withSteps.begin(), withSteps.end());
    for (const TrackInfo& track : tracks()) {
        all.insert(track.rank);
    }
    return {all.begin(), all.end()};
}

Nanos RunTimeline::origin(int stepOffset) const {
    const auto steps = firstRankSteps(run());
    if (steps.empty()) {
        return window_.start;
    }
    auto first = static_cast<std::ptrdiff_t>(stepIndexAt(steps, window_.start));
    // A capture may begin in the last moments of the step before its first.
    const Step& touched = steps[static_cast<std::size_t>(first)];
    if (touched.end() - window_.start < touched.duration / 10) {
        ++first;
    }
    return steps[static_cast<std::size_t>(
                     std::clamp<std::ptrdiff_t>(first + stepOffset, 0, std::ssize(steps) - 1))]
        .start;
}

QString RunTimeline::shortName(TrackKind kind, std::uint32_t index) const {
    const std::string& text = name(index);
    if (const auto phase = kind == TrackKind::Phases ? fromKey<Phase>(text) : std::nullopt) {
        return qt(labelOf(*phase));
    }
    if (kind == TrackKind::GpuStream) {
        return qt(shortKernelName(text));
    }
    return qt(text).remove("autograd::engine::evaluate_function: ");
}

std::vector<bool> RunTimeline::namesWith(const QString& text) const {
    std::vector<bool> found;
    for (const std::string& candidate : reader_.names()) {
        found.push_back(qt(candidate).contains(text, Qt::CaseInsensitive));
    }
    return found;
}

std::vector<int> lanesOf(const std::vector<Interval>& intervals) {
    constexpr std::size_t maxLanes = 64;
    std::vector<Nanos> busyUntil;
    std::vector<int> lanes;
    lanes.reserve(intervals.size());
    for (const Interval& interval : intervals) {
        std::size_t lane = 0;
        while (lane < busyUntil.size() && lane + 1 < maxLanes && busyUntil[lane] > interval.start) {
            ++lane;
        }
        if (lane == busyUntil.size()) {
            busyUntil.emplace_back();
        }
        busyUntil[lane] = interval.end();
        lanes.push_back(static_cast<int>(lane));
    }
    return lanes;
}

std::optional<TrackInterval> findNext(TimelineReader& reader, const std::vector<std::size_t>& tracks,
                                      const std::vector<bool>& wanted, Nanos after, Task& task) {
    std::optional<TrackInterval> best;
    for (const std::size_t track : tracks) {
        const TrackInfo& info = reader.tracks()[track];
        const Nanos stride = durationOfIntervals(info, 20'000);
        for (Nanos from = std::max(after, info.first); from <= (best ? best->interval.start : info.last);
             from += stride) {
            task.report(-1);
            const auto intervals = reader.intervals(track, from, from + stride);
            const auto match = std::ranges::find_if(intervals, [&](const Interval& interval) {
                return interval.start > after && wanted[interval.name];
            });
            if (match != intervals.end()) {
                if (!best || match->start < best->interval.start) {
                    best = {track, *match};
                }
                break;
            }
        }
    }
    return best;
}

} // namespace stepscope::ui
