#include "core/trace/attribution.h"

#include "core/trace/correlation_index.h"

namespace stepscope {
namespace {

Step* stepAt(const std::vector<Step*>& steps, Nanos time) {
    const auto after =
        std::ranges::upper_bound(steps, time, {}, [](const Step* step) { return step->hostSpan().start; });
    return after != steps.begin() && time < after[-1]->hostSpan().end ? after[-1] : nullptr;
}

/// The start of the first GPU work with a known launch. Earlier work was launched before the recording.
Nanos firstLaunchedWork(const Trace& trace, const CorrelationIndex& launches) {
    Nanos first = timeLimit;
    for (const Track* track : trace.tracksOf(TrackKind::GpuStream)) {
        const auto found = std::ranges::find_if(
            track->intervals, [&](const Interval& work) { return launches.find(work) != nullptr; });
        first = found != track->intervals.end() ? std::min(first, found->start) : first;
    }
    return first == timeLimit ? -timeLimit : first;
}

class Totals {
public:
    void add(const Interval& interval, Nanos time) {
        const std::uint64_t key =
            std::uint64_t{static_cast<std::uint32_t>(interval.step)} << 32U | interval.name;
        const auto [entry, isNew] = positions_.try_emplace(key, totals_.size());
        if (isNew) {
            totals_.push_back({.step = interval.step, .kernel = interval.name});
        }
        KernelTotal& total = totals_[entry->second];
        ++total.count;
        total.time = std::min(total.time + time, timeLimit);
    }

    void addSelfTimes(const std::vector<Interval>& operators) {
        std::vector<std::pair<const Interval*, Nanos>> open;
        const auto closeUpTo = [&](Nanos time) {
            for (; !open.empty() && open.back().first->end() <= time; open.pop_back()) {
                add(*open.back().first, std::max<Nanos>(open.back().second, 0));
            }
        };
        for (const Interval& interval : operators) {
            closeUpTo(interval.start);
            if (!open.empty()) {
                open.back().second -= std::min(interval.end(), open.back().first->end()) - interval.start;
            }
            open.emplace_back(&interval, interval.duration);
        }
        closeUpTo(timeLimit);
    }

    std::vector<KernelTotal> sorted() && {
        std::ranges::sort(totals_, {},
                          [](const KernelTotal& total) { return std::pair(total.step, total.kernel); });
        return std::move(totals_);
    }

private:
    std::unordered_map<std::uint64_t, std::size_t> positions_;
    std::vector<KernelTotal> totals_;
};

} // namespace

std::vector<std::optional<bool>> attributeToSteps(Trace& trace, const PhaseLine& phases,
                                                  const std::vector<Step*>& captured) {
    const CorrelationIndex launches(
        trace.intervalsNamed({TrackKind::Launches}, [](std::string_view) { return true; }));
    const Nanos firstLaunched = firstLaunchedWork(trace, launches);
    std::map<Step*, PhaseTimes> deviceTimes;
    std::vector<std::optional<bool>> onlyInOptimizer(trace.names.size());
    for (Track& track : trace.tracks) {
        const bool onDevice = track.kind == TrackKind::GpuStream;
        const Interval* call = nullptr;
        for (Interval& interval : track.intervals) {
            // A stream runs in order, so work whose launch is lost goes with the work before it.
            if (const Interval* own = onDevice ? launches.find(interval) : &interval) {
                call = own;
            }
            const Nanos launch = (call != nullptr ? *call : interval).start;
            Step* step = call != nullptr || launch >= firstLaunched ? stepAt(captured, launch) : nullptr;
            interval.step = step != nullptr ? step->index : noStep;
            if (onDevice && step != nullptr) {
                const Phase phase = phaseAt(phases, launch);
                Nanos& time = deviceTimes[step][phase];
                time = std::min(time + interval.duration, durationLimit);
                std::optional<bool>& only = onlyInOptimizer[interval.name];
                only = only.value_or(true) && phase == Phase::Optimizer;
            }
        }
    }
    for (Step* step : captured) {
        if (!step->device && trace.hasDeviceWork()) {
            step->device = deviceTimes[step];
        }
    }
    return onlyInOptimizer;
}

std::vector<KernelTotal> totalsByStep(const Trace& trace) {
    Totals totals;
    for (const Track* track : trace.tracksOf(TrackKind::GpuStream)) {
        for (const Interval& interval : track->intervals) {
            totals.add(interval, interval.duration);
        }
    }
    if (!trace.hasDeviceWork()) {
        for (const Track* track : trace.tracksOf(TrackKind::Operators)) {
            totals.addSelfTimes(track->intervals);
        }
    }
    return std::move(totals).sorted();
}

} // namespace stepscope
