#include "core/trace/gpu_idle.h"

#include "core/base/text.h"
#include "core/trace/kernel_names.h"

namespace stepscope {
namespace {

using IdleTimes = EnumArray<IdleCause, Nanos>;

struct DeviceWork {
    Span extent{timeLimit, -timeLimit};
    SpanSet busy;
    SpanSet compute; ///< Without collectives.
};

std::map<int, DeviceWork> workByDevice(const Trace& trace) {
    std::vector<std::optional<bool>> collective(trace.names.size());
    std::map<int, DeviceWork> devices;
    for (const Track* track : trace.tracksOf(TrackKind::GpuStream)) {
        DeviceWork& work = devices[track->device.value_or(0)];
        for (const Interval& interval : track->intervals) {
            std::optional<bool>& communicates = collective[interval.name];
            if (!communicates) {
                communicates = trace.kernelNamed(interval.name).category == KernelCategory::Collective;
            }
            work.extent = {std::min(work.extent.start, interval.start),
                           std::max(work.extent.end, interval.end())};
            work.busy.push_back({interval.start, interval.end()});
            if (!*communicates) {
                work.compute.push_back(work.busy.back());
            }
        }
    }
    for (auto& [device, work] : devices) {
        work.busy = unite(std::move(work.busy));
        work.compute = unite(std::move(work.compute));
    }
    return devices;
}

/// Calls in which the host can wait for the GPU. A copy to pageable memory waits inside the call.
SpanSet hostWaits(const Trace& trace) {
    return trace.spansNamed({TrackKind::Launches},
                            [](std::string_view name) { return isSync(name) || contains(name, "Memcpy"); });
}

/// Idle seconds a step inside cudaMalloc and cudaFree, which PyTorch calls only when its cache cannot serve.
double idleInAllocator(const Trace& trace, const SpanSet& busy, const std::vector<Step*>& captured) {
    const SpanSet calls = trace.spansNamed({TrackKind::Launches}, [](std::string_view name) {
        return name.ends_with("Malloc") || name.ends_with("Free");
    });
    const SpanSet idle = subtract(calls, busy);
    double total = 0;
    for (const Step* step : captured) {
        total +=
            step->role == StepRole::Warmup ? 0 : toSeconds(lengthWithin(idle, {step->start, step->end()}));
    }
    return total / std::max(1.0, static_cast<double>(captured.size()));
}

/// Splits one device's idle stretches, given in order, by cause.
class IdleAttribution {
public:
    IdleAttribution(const PhaseLine& phases, const SpanSet& waits, const SpanSet& communication,
                    const SpanSet& busy)
        : phases_(phases), waits_(waits), communication_(communication), busy_(busy) {}

    IdleTimes split(Span gap) {
        const bool followsWait = noticeWaitsUpTo(gap);
        IdleTimes idle;
        forEachPhaseIn(phases_, gap, [&](Span piece, Phase phase) {
            const std::optional<IdleCause> cause = idleCauseOf(phase);
            // Host work right after a sync usually uses the value read, so the sync is blamed for it.
            const bool usesValue = followsWait && !cause && piece.start == gap.start;
            const Nanos afterSync = usesValue ? piece.length() : std::min(piece.length(), lostLead_);
            lostLead_ -= std::min(afterSync, lostLead_);
            if (cause && *cause != IdleCause::Other) {
                idle[*cause] += piece.length();
                return;
            }
            const Nanos communicating =
                std::min(lengthWithin(communication_, piece), piece.length() - afterSync);
            idle[IdleCause::Sync] += afterSync;
            idle[IdleCause::Communication] += communicating;
            idle[cause.value_or(IdleCause::Launch)] += piece.length() - afterSync - communicating;
        });
        return idle;
    }

private:
    /// A sync costs the host its lead over the GPU, which would have hidden later host work. So it is blamed
    /// for later idle time up to the time for which it waited on a busy GPU.
    /// Returns whether the gap begins with the end of a wait.
    bool noticeWaitsUpTo(Span gap) {
        constexpr Nanos minWait = 50 * microsecond;
        for (; nextWait_ < waits_.size() && waits_[nextWait_].start < gap.start; ++nextWait_) {
            const Span wait = waits_[nextWait_];
            const Nanos waited = lengthWithin(busy_, wait);
            if (waited >= minWait && wait.end >= gap.start - minWait) {
                lostLead_ = std::max(lostLead_, waited);
                lastWaitEnd_ = wait.end;
            }
        }
        return lastWaitEnd_ >= gap.start - minWait;
    }

    const PhaseLine& phases_;
    const SpanSet& waits_;
    const SpanSet& communication_;
    const SpanSet& busy_;
    std::size_t nextWait_ = 0;
    Nanos lostLead_ = 0;
    Nanos lastWaitEnd_ = -timeLimit;
};

/// Enough bins to show a step's sawtooth, in a blob that stays small.
Coverage activityCoverage(const DeviceWork& work, const std::vector<Step*>& captured) {
    Span window = work.extent;
    if (!captured.empty()) {
        // Earlier work of a recorded run belongs to the step in which the profiler started.
        const Step& first = *captured.front();
        window = {first.deviceTiming ? first.start : std::min(window.start, first.start),
                  std::max(window.end, captured.back()->end())};
    }
    const Nanos bins = std::clamp<Nanos>(std::ssize(captured) * 64, 2048, 1 << 20);
    return coverageOf(work.busy, window, window.length() / bins + 1);
}

void addGap(Run& run, GpuGap gap, const IdleTimes& idle) {
    gap.cause = static_cast<IdleCause>(std::ranges::max_element(idle.values) - idle.values.begin());
    run.gpuGaps.push_back(gap);
}

} // namespace

std::optional<IdleCause> idleCauseOf(Phase phase) {
    switch (phase) {
    case Phase::Data: return IdleCause::Data;
    case Phase::Transfer: return IdleCause::Copy;
    case Phase::Eval: return IdleCause::Eval;
    case Phase::Checkpoint: return IdleCause::Checkpoint;
    case Phase::Compile: return IdleCause::Compile;
    case Phase::Gc:
    case Phase::Other: return IdleCause::Other;
    default: return std::nullopt;
    }
}

void measureGpuTime(Run& run, int rank, const Trace& trace, const PhaseLine& phases,
                    const std::vector<Step*>& captured) {
    const std::map<int, DeviceWork> devices = workByDevice(trace);
    const SpanSet waits = hostWaits(trace);
    const SpanSet syncs = trace.spansNamed({TrackKind::Launches}, isSync);
    const SpanSet communication =
        trace.spansNamed({TrackKind::Operators, TrackKind::Annotations}, isCommunication);
    const Nanos count = std::ssize(devices);
    for (Step* step : captured) {
        const auto before = [&](Nanos time) {
            return std::ranges::lower_bound(syncs, time, {}, &Span::start);
        };
        step->gpu = StepGpu{.syncs = before(step->hostSpan().end) - before(step->hostSpan().start)};
    }
    for (const auto& [device, work] : devices) {
        run.gpuActivity.push_back({rank, device, work.extent.start, work.extent.end, totalLength(work.busy),
                                   activityCoverage(work, captured)});
        IdleAttribution attribution(phases, waits, communication, work.busy);
        const auto measure = [&, id = device, &busy = work.busy](Span window, Nanos shortestDip) {
            IdleTimes total;
            for (const Span gap : subtract({window}, busy)) {
                const IdleTimes idle = attribution.split(gap);
                std::ranges::transform(total.values, idle.values, total.values.begin(), std::plus<>());
                if (gap.length() >= std::max(shortestDip, 20 * microsecond) &&
                    gap.length() <= durationLimit) {
                    addGap(run, {rank, id, gap.start, gap.length()}, idle);
                }
            }
            return total;
        };
        for (Step* step : captured) {
            const Span window{step->start, step->end()};
            StepGpu gpu = step->gpu.value_or(StepGpu());
            const Nanos busy = lengthWithin(work.busy, window);
            gpu.busy += busy / count;
            gpu.exposedCommunication += (busy - lengthWithin(work.compute, window)) / count;
            const IdleTimes idle = measure(window, step->duration / 100);
            for (const IdleCause cause : allOf<IdleCause>()) {
                gpu.idle[cause] += idle[cause] / count;
            }
            step->gpu = gpu;
        }
        if (captured.empty() && trace.disturbed.empty()) {
            measure(work.extent, work.extent.length() / 500);
        } else if (const double idle = idleInAllocator(trace, work.busy, captured); idle > 0) {
            run.setFactIfUnknown(FactKey::AllocatorIdleSecondsPerStep, idle);
        }
    }
}

} // namespace stepscope
