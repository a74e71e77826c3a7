#include "core/trace/task_graph_builder.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/trace/correlation_index.h"
#include "core/trace/kernel_names.h"

#include <unordered_map>

namespace stepscope {
namespace {

/// The host's clock and the GPU's agree no better than this.
constexpr Nanos clockSlack = 10 * microsecond;

struct LaunchedKernel {
    const Interval* work = nullptr;
    std::int32_t stream = 0;
    Nanos previousEnd = 0;  ///< On its stream.
    std::int32_t ahead = 0; ///< Kernels of its stream that had not ended when its launch returned.
};

struct GraphCall {
    const Interval* call = nullptr;
    std::vector<LaunchedKernel> kernels;
    bool waits = false;
};

class TaskGraphBuilder {
public:
    TaskGraphBuilder(const Trace& trace, const PhaseLine& phases, const std::vector<CostStretch>& costs,
                     Span window)
        : trace_(trace), phases_(phases), costs_(costs), window_(window), now_(window.start),
          kernels_(trace.names.size()) {}

    void build(TaskGraph& graph) {
        const std::vector<GraphCall> calls = callsInWindow();
        measureQueue(calls);
        for (const GraphCall& each : calls) {
            addCall(each);
        }
        addWork(window_.end);
        graph.queueDepth = queueDepth_;
        graph.backlog = backlogBefore(calls);
        graph.tasks = std::move(tasks_);
    }

private:
    struct Launched {
        Nanos end = 0;
        std::int32_t task = -1;
    };

    /// Those that launch or wait, in order. The threads' calls are merged, since the main thread waits while
    /// autograd's works.
    std::vector<GraphCall> callsInWindow() {
        std::vector<const Interval*> all =
            trace_.intervalsNamed({TrackKind::Launches}, [](std::string_view) { return true; });
        std::erase_if(all, [&](const Interval* call) {
            return call->start < window_.start || call->start >= window_.end;
        });
        std::unordered_map<const Interval*, GraphCall> calls;
        const auto waits = trace_.names.map([](std::string_view name) {
            return isSync(name) || name.ends_with("Free") || name.ends_with("Memcpy") ||
                   name.ends_with("WithStream");
        });
        for (const Interval* call : all) {
            if (waits[call->name]) {
                calls[call] = {.call = call, .waits = true};
            }
        }
        const CorrelationIndex launches(std::move(all));
        for (const Track* track : trace_.tracksOf(TrackKind::GpuStream)) {
            if (std::ssize(streams_) < TaskGraph::maxStreams) {
                streams_.emplace_back();
                addKernelsOf(*track, launches, calls);
            }
        }
        std::vector<GraphCall> ordered;
        ordered.reserve(calls.size());
        for (auto& [call, each] : calls) {
            ordered.push_back(std::move(each));
        }
        std::ranges::sort(ordered, {}, [](const GraphCall& each) {
            return std::tuple(each.call->start, each.call->correlation, each.call->name, each.call->duration);
        });
        return ordered;
    }

    void addKernelsOf(const Track& track, const CorrelationIndex& launches,
                      std::unordered_map<const Interval*, GraphCall>& calls) const {
        Nanos previousEnd = -timeLimit / 2;
        for (const Interval& work : track.intervals) {
            if (const Interval* call = launches.find(work)) {
                const auto running =
                    std::ranges::upper_bound(track.intervals, call->end(), {}, &Interval::start);
                GraphCall& each = calls[call];
                each.call = call;
                each.kernels.push_back({&work, static_cast<std::int32_t>(streams_.size() - 1), previousEnd,
                                        static_cast<std::int32_t>(&work - std::to_address(running) + 1)});
                each.waits = each.waits || contains(trace_.names[work.name], "-> Pageable");
            }
            previousEnd = std::max(previousEnd, work.end());
        }
    }

    /// Until the last of the work that precedes the window's own on some stream.
    [[nodiscard]] Nanos backlogBefore(const std::vector<GraphCall>& calls) const {
        std::map<std::int32_t, Nanos> ends;
        for (const GraphCall& each : calls) {
            for (const LaunchedKernel& kernel : each.kernels) {
                ends.try_emplace(kernel.stream, kernel.previousEnd);
            }
        }
        Nanos last = window_.start;
        for (const auto& [stream, end] : ends) {
            last = std::max(last, end);
        }
        return last - window_.start;
    }

    /// A launch blocks while its stream's queue is full, which looks like the host's work.
    void measureQueue(const std::vector<GraphCall>& calls) {
        constexpr std::int32_t minDepth = 200;
        std::vector<double> durations;
        std::vector<double> gaps;
        std::int32_t deepest = 0;
        for (const GraphCall& each : calls) {
            if (each.kernels.size() == 1 && !each.waits) {
                const LaunchedKernel& kernel = each.kernels.front();
                durations.push_back(static_cast<double>(each.call->duration));
                deepest = std::max(deepest, kernel.ahead);
                if (kernel.ahead > 1) {
                    gaps.push_back(
                        static_cast<double>(std::max<Nanos>(kernel.work->start - kernel.previousEnd, 0)));
                }
            }
        }
        usualLaunch_ = std::llround(quantileOf(std::move(durations), 0.25));
        usualGap_ = std::llround(medianOf(std::move(gaps)));
        fullQueue_ = std::max(minDepth, deepest * 3 / 4);
        const bool blocks =
            std::ranges::any_of(calls, [this](const GraphCall& each) { return isBlocked(each); });
        queueDepth_ = blocks ? deepest : std::max(deepest, TaskGraph::usualQueueDepth);
    }

    [[nodiscard]] bool isBlocked(const GraphCall& each) const {
        return !each.kernels.empty() && each.kernels.front().ahead >= fullQueue_ &&
               each.call->duration > 3 * usualLaunch_;
    }

    void addCall(const GraphCall& each) {
        const Interval& call = *each.call;
        const Nanos middle = call.start + call.duration / 2;
        const StepTask place{.phase = phaseAt(phases_, middle), .cost = costAt(middle).cost};
        const bool blocks = each.waits || isBlocked(each);
        // A blocking copy is launched at the start of its call, and a blocked launch at the end.
        const Nanos launch = each.kernels.empty() ? call.start
                             : each.waits
                                 ? std::min(call.start + usualLaunch_, call.end())
                                 : std::clamp(each.kernels.front().work->start, call.start, call.end());
        addWork(blocks ? std::min(launch, call.start + usualLaunch_) : launch);
        for (const LaunchedKernel& kernel : each.kernels) {
            addKernel(kernel, place, launch);
        }
        if (each.waits) {
            addWait(call, place);
        }
        now_ = blocks ? std::max(now_, std::min(call.end(), window_.end)) : now_;
    }

    void addWait(const Interval& call, StepTask wait) {
        const Launched awaited = lastEndedBy(call.end() + clockSlack, -1);
        const bool isForAll = std::ranges::all_of(streams_, [&](const std::vector<Launched>& stream) {
            return stream.empty() || stream.back().end <= call.end() + clockSlack;
        });
        wait.after = isForAll ? -1 : awaited.task;
        // Where the kernels that it waits for were launched before the window, none of it is the call's own.
        wait.time =
            std::clamp<Nanos>(call.end() - std::max({now_, awaited.end, busyUntil(call)}), 0, call.duration);
        // An event of long ago, or another thread's stream.
        wait.kind = isForAll || awaited.task >= 0 ? TaskKind::Wait : TaskKind::Work;
        tasks_.push_back(wait);
    }

    [[nodiscard]] Nanos busyUntil(const Interval& call) const {
        Nanos last = call.start;
        for (const Track* track : tracks_) {
            const auto next = std::ranges::upper_bound(track->intervals, call.end(), {}, &Interval::start);
            if (next != track->intervals.begin() && next[-1].end() <= call.end() + clockSlack) {
                last = std::max(last, next[-1].end());
            }
        }
        return last;
    }

    void addKernel(const LaunchedKernel& launched, StepTask task, Nanos launch) {
        const Interval& work = *launched.work;
        std::optional<Kernel>& kernel = kernels_[work.name];
        if (!kernel) {
            kernel = trace_.kernelNamed(work.name);
        }
        task.kind = TaskKind::Kernel;
        task.category = kernel->category;
        task.precision = fromKey<Precision>(kernel->precision);
        task.stream = launched.stream;
        task.time = work.duration;
        // Traces seldom say which event a stream waited for, so a late kernel follows whichever ended last.
        Nanos free = launched.previousEnd;
        const bool isLate = work.start > std::max(free, launch) + clockSlack;
        if (isLate || task.category == KernelCategory::Collective || task.phase != lastKernelPhase_) {
            const Launched other = lastEndedBy(work.start + microsecond, launched.stream);
            task.after = other.task;
            free = other.task >= 0 ? std::max(free, other.end) : free;
        }
        const Nanos delay = std::max<Nanos>(work.start - std::max(free, launch), 0);
        task.latency = launch >= free ? delay : 0;
        task.gap = launch >= free ? std::clamp<Nanos>(work.start - free, 0, usualGap_) : delay;
        lastKernelPhase_ = task.phase;
        streams_[static_cast<std::size_t>(launched.stream)].push_back(
            {work.end(), static_cast<std::int32_t>(tasks_.size())});
        tasks_.push_back(task);
    }

    /// Among the kernels launched so far.
    [[nodiscard]] Launched lastEndedBy(Nanos time, std::int32_t exceptOnStream) const {
        Launched last{-timeLimit, -1};
        for (const std::vector<Launched>& stream : streams_) {
            const auto next = std::ranges::upper_bound(stream, time, {}, &Launched::end);
            if (&stream - streams_.data() != exceptOnStream && next != stream.begin() &&
                next[-1].end > last.end) {
                last = next[-1];
            }
        }
        return last;
    }

    /// The stretch that holds the time, or the gap up to the next.
    [[nodiscard]] CostStretch costAt(Nanos time) const {
        const auto next = std::ranges::upper_bound(costs_, time, {},
                                                   [](const CostStretch& each) { return each.span.start; });
        if (next != costs_.begin() && time < next[-1].span.end) {
            return next[-1];
        }
        return {{time, next == costs_.end() ? timeLimit : next->span.start}};
    }

    void addWork(Nanos until) {
        while (now_ < until) {
            const CostStretch stretch = costAt(now_);
            const Span span{now_, std::min(until, stretch.span.end)};
            forEachPhaseIn(phases_, span, [&](Span piece, Phase phase) {
                if (tasks_.empty() || tasks_.back().kind != TaskKind::Work || tasks_.back().phase != phase ||
                    tasks_.back().cost != stretch.cost) {
                    tasks_.push_back({.phase = phase, .cost = stretch.cost});
                }
                tasks_.back().time += piece.length();
            });
            now_ = span.end;
        }
    }

    const Trace& trace_;
    const PhaseLine& phases_;
    const std::vector<CostStretch>& costs_;
    std::vector<const Track*> tracks_ = trace_.tracksOf(TrackKind::GpuStream);
    Span window_;
    Nanos now_;
    Nanos usualLaunch_ = 0;
    Nanos usualGap_ = 0;
    std::int32_t fullQueue_ = 0;
    std::int32_t queueDepth_ = 0;
    Phase lastKernelPhase_ = Phase::Other;
    std::vector<std::optional<Kernel>> kernels_; ///< By name.
    std::vector<std::vector<Launched>> streams_;
    std::vector<StepTask> tasks_;
};

std::ptrdiff_t kernelsLaunchedIn(const Trace& trace, const Step& step) {
    std::ptrdiff_t count = 0;
    for (const Track* track : trace.tracksOf(TrackKind::GpuStream)) {
        count += std::ranges::count(track->intervals, step.index, &Interval::step);
    }
    return count;
}

} // namespace

void addTaskGraph(Run& run, const Trace& trace, const PhaseLine& phases, const std::vector<Step*>& captured,
                  const std::vector<CostStretch>& costs) {
    constexpr std::size_t maxGraphs = 16;
    constexpr std::size_t maxTasks = 250'000;
    constexpr std::ptrdiff_t enoughKernels = 15'000;
    // The costs are of the first steps that have operators.
    auto first = std::ranges::find_if(captured, [&](const Step* step) {
        return step->role != StepRole::Warmup && step->role != StepRole::Stub &&
               (costs.empty() || step->hostSpan().end > costs.front().span.start);
    });
    if (first == captured.end() || run.taskGraphs.size() >= maxGraphs) {
        return;
    }
    TaskGraph graph{.rank = (*first)->rank, .firstStep = (*first)->index};
    Span window = (*first)->hostSpan();
    std::ptrdiff_t kernels = 0;
    for (const Step* step : std::span(first, captured.end())) {
        kernels += kernelsLaunchedIn(trace, *step);
        const bool follows = step->index == graph.firstStep + graph.steps && step->role != StepRole::Stub &&
                             step->hostSpan().start - window.end < step->duration / 10;
        if (graph.steps > 0 && (!follows || graph.steps == CostTable::maxSteps || kernels > enoughKernels)) {
            break;
        }
        window.end = step->hostSpan().end;
        ++graph.steps;
    }
    TaskGraphBuilder(trace, phases, costs, window).build(graph);
    if (std::ranges::count(graph.tasks, TaskKind::Kernel, &StepTask::kind) > 0 &&
        graph.tasks.size() <= maxTasks) {
        run.taskGraphs.push_back(std::move(graph));
    }
}

} // namespace stepscope
