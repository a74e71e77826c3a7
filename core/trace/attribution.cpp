#include "core/trace/attribution.h"

namespace stepscope {
namespace {

Step* stepAt(const std::vector<Step*>& steps, Nanos time) {
    const auto after =
        std::ranges::upper_bound(steps, time, {}, [](const Step* step) { return step->hostSpan().start; });
    return after != steps.begin() && time < after[-1]->hostSpan().end ? after[-1] : nullptr;
}

class LaunchIndex {
public:
    explicit LaunchIndex(const Trace& trace) {
        for (const Track* track : trace.tracksOf(TrackKind::Launches)) {
            for (const Interval& call : track->intervals) {
                if (call.correlation != 0) {
                    calls_.push_back({call.correlation, call.start});
                }
            }
        }
        std::ranges::sort(calls_);
    }

    /// A driver call shares the id of the runtime call around it, and ids come round again in a long run. So
    /// this is the earliest of the calls made at about the time of the last one before the work.
    [[nodiscard]] std::optional<Nanos> launchOf(const Interval& work) const {
        const auto sameId = std::ranges::equal_range(calls_, work.correlation, {}, &Call::correlation);
        if (sameId.empty()) {
            return std::nullopt;
        }
        constexpr Nanos sameCall = 10 * second;
        const auto after = std::ranges::upper_bound(sameId, work.start + sameCall, {}, &Call::start);
        const Nanos latest = after == sameId.begin() ? after->start : after[-1].start;
        return std::ranges::lower_bound(sameId, latest - sameCall, {}, &Call::start)->start;
    }

private:
    struct Call {
        std::int64_t correlation;
        Nanos start;
        auto operator<=>(const Call&) const = default;
    };
    std::vector<Call> calls_;
};

/// Work that ran before any whose launch is known was launched before the recording began.
Nanos firstLaunchedWork(const Trace& trace, const LaunchIndex& launches) {
    Nanos first = timeLimit;
    for (const Track* track : trace.tracksOf(TrackKind::GpuStream)) {
        const auto found = std::ranges::find_if(
            track->intervals, [&](const Interval& work) { return launches.launchOf(work).has_value(); });
        first = found != track->intervals.end() ? std::min(first, found->start) : first;
    }
    return first == timeLimit ? -timeLimit : first;
}

/// A stream runs in order, so work whose launch is lost goes with the work before it.
struct StreamLaunches {
    const LaunchIndex& launches;
    Nanos firstLaunched = 0;
    std::optional<Nanos> latest;

    std::optional<Nanos> launchOf(const Interval& work) {
        const std::optional<Nanos> own = launches.launchOf(work);
        latest = own ? own : latest;
        return latest || work.start < firstLaunched ? latest : work.start;
    }
};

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

std::vector<std::uint32_t> attributeToSteps(Trace& trace, const PhaseLine& phases,
                                            const std::vector<Step*>& captured) {
    const LaunchIndex launches(trace);
    const Nanos firstLaunched = firstLaunchedWork(trace, launches);
    std::map<Step*, PhaseTimes> deviceTimes;
    std::map<std::uint32_t, bool> onlyInOptimizer;
    for (Track& track : trace.tracks) {
        const bool onDevice = track.kind == TrackKind::GpuStream;
        StreamLaunches stream{launches, firstLaunched};
        for (Interval& interval : track.intervals) {
            const std::optional<Nanos> launch = onDevice ? stream.launchOf(interval) : interval.start;
            Step* step = launch ? stepAt(captured, *launch) : nullptr;
            interval.step = step != nullptr ? step->index : noStep;
            if (onDevice && launch && step != nullptr) {
                const Phase phase = phaseAt(phases, *launch);
                Nanos& time = deviceTimes[step][phase];
                time = std::min(time + interval.duration, durationLimit);
                bool& only = onlyInOptimizer.try_emplace(interval.name, true).first->second;
                only = only && phase == Phase::Optimizer;
            }
        }
    }
    for (Step* step : captured) {
        if (!step->device && trace.hasDeviceWork()) {
            step->device = deviceTimes[step];
        }
    }
    std::vector<std::uint32_t> optimizerKernels;
    for (const auto& [name, only] : onlyInOptimizer) {
        if (only) {
            optimizerKernels.push_back(name);
        }
    }
    return optimizerKernels;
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
