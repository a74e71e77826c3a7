#include "ui/models/run_timeline.h"

#include "core/analysis/range_contents.h"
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

} // namespace

RunTimeline::RunTimeline(std::shared_ptr<const LoadedRun> loaded)
    : loaded_(std::move(loaded)), reader_(loaded_->path, run()), categories_(reader_.names().size()) {
    std::map<std::string_view, KernelCategory> known;
    for (const Kernel& kernel : run().kernels) {
        known.emplace(kernel.name, kernel.category);
    }
    for (std::size_t index = 0; index < categories_.size(); ++index) {
        if (const auto found = known.find(reader_.names()[index]); found != known.end()) {
            categories_[index] = found->second;
        }
    }
    for (const Phase phase : allOf<Phase>()) {
        // Time outside every phase is left blank.
        if (phase != Phase::Other &&
            std::ranges::any_of(run().steps, [phase](const Step& step) { return step.host[phase] > 0; })) {
            phases_.push_back(phase);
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
    if (const std::vector<Utilisation>& views = loaded_->utilisation;
        !views.empty() && views.front().end > views.front().start) {
        widen(whole, {views.front().start, views.front().end});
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
    if (all.empty() && !loaded_->utilisation.empty()) {
        all.insert(0);
    }
    return {all.begin(), all.end()};
}

Nanos RunTimeline::origin(int stepOffset) const {
    const auto steps = firstRankSteps(run());
    if (steps.empty()) {
        return run().gpuActivity.empty() ? window_.start : captureOrigin(run());
    }
    const std::size_t first = stepIndexAt(steps, captureOrigin(run()));
    return steps[std::min(first + static_cast<std::size_t>(stepOffset), steps.size() - 1)].start;
}

QString RunTimeline::shortName(TrackKind kind, std::uint32_t index) const {
    const std::string& text = name(index);
    if (const auto phase = kind == TrackKind::Phases ? fromKey<Phase>(text) : std::nullopt) {
        return qt(labelOf(*phase));
    }
    if (kind == TrackKind::GpuStream) {
        return qt(shortKernelName(text));
    }
    return qt(shortHostName(text));
}

std::vector<bool> RunTimeline::namesEqualTo(const std::string& name) const {
    std::vector<bool> found;
    for (const std::string& candidate : reader_.names()) {
        found.push_back(candidate == name);
    }
    return found;
}

std::vector<bool> RunTimeline::namesWith(const QString& text) const {
    std::vector<bool> found;
    for (const std::string& candidate : reader_.names()) {
        found.push_back(qt(candidate).contains(text, Qt::CaseInsensitive));
    }
    return found;
}

std::vector<const UtilisationLine*> curvesOf(const LoadedRun& run, UtilisationSource source, int rank) {
    std::vector<const UtilisationLine*> curves;
    for (const Utilisation& view : run.utilisation) {
        for (const UtilisationLine& line : view.lines) {
            if (view.source == source && line.rank == rank) {
                curves.push_back(&line);
            }
        }
    }
    return curves;
}

Nanos durationOfIntervals(const TrackInfo& track, std::int64_t count) {
    return (track.last - track.first) / (track.count / count + 1) + 1;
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

} // namespace stepscope::ui
