#include "core/trace/code_costs.h"

#include "core/base/text.h"
#include "core/trace/code_locator.h"
#include "core/trace/correlation_index.h"
#include "core/trace/cost_table.h"
#include "core/trace/kernel_names.h"
#include "core/trace/trace_steps.h"
#include <utility>

namespace stepscope {
namespace {

/// The engine's own work between two nodes counts for the second. A longer gap is a wait.
constexpr Nanos maxGapBetweenNodes = 100 * microsecond;
/// What logging one line costs, in recorded operators.
constexpr double eventsOfMoment = 0.3;

enum class OperatorRole { Plain, Aten, Node, Compiled, Wrapper };

OperatorRole operatorRoleOf(std::string_view name) {
    if (name.starts_with("Torch-Compiled") || name.starts_with("TorchDynamo")) {
        return OperatorRole::Wrapper;
    }
    if (isBackwardOperator(name)) {
        return OperatorRole::Node;
    }
    if (name.starts_with("CompiledFunction") || name.starts_with("## Call CompiledFxGraph")) {
        return OperatorRole::Compiled;
    }
    return name.starts_with("aten::") ? OperatorRole::Aten : OperatorRole::Plain;
}

/// A stretch of a thread in which one operator is the innermost.
struct OperatorStretch {
    Span span;
    CostTable::Operator op;
    CodeLocator::Origin origin;
    bool inNode = false;
};

class CostMeter {
public:
    CostMeter(const Trace& trace, const PhaseLine& phases, std::vector<Span> steps)
        : trace_(trace), phases_(phases), window_(unite(steps)), locator_(trace, phases), formulas_(trace),
          table_(std::move(steps)), roles_(trace.names.map(operatorRoleOf)) {
        std::vector<Span> busy;
        for (const Track* stream : trace.tracksOf(TrackKind::GpuStream)) {
            for (const Interval& work : stream->intervals) {
                if (work.end() > window_.front().start && work.start < window_.back().end) {
                    busy.push_back({work.start, work.end()});
                }
            }
        }
        busy_ = unite(std::move(busy));
    }

    std::vector<CostStretch> fill(CodeProfile& profile) {
        const std::vector<const Track*> threads = trace_.tracksOf(TrackKind::Operators);
        const Track* main = std::ranges::max(threads, {}, [this](const Track* thread) {
            const auto calls = inWindow(*thread);
            return std::ranges::count_if(calls, [this](const Interval& call) {
                return phaseAt(phases_, call.start) == Phase::Forward;
            });
        });
        std::vector<Span> inOperators;
        for (const Track* thread : threads) {
            // Other threads work beside the step, unless they run its backward pass.
            for (const OperatorStretch& stretch : stretches_[thread->lane] = flatten(*thread)) {
                if (thread == main || stretch.inNode) {
                    addHostTime(stretch);
                    inOperators.push_back(stretch.span);
                }
            }
        }
        for (const Span span : subtract(window_, unite(std::move(inOperators)))) {
            addHostTime({span});
        }
        addLaunches();
        profile.modules = trace_.code.modules;
        addMoments(profile.modules);
        return table_.moveInto(profile, locator_.places(), trace_.names);
    }

private:
    struct OpenOperator {
        Nanos end = 0;
        OperatorStretch own;
    };

    [[nodiscard]] bool isInWindow(Nanos time) const { return lengthWithin(window_, {time, time + 1}) > 0; }

    [[nodiscard]] std::span<const Interval> inWindow(const Track& track) const {
        return {std::ranges::lower_bound(track.intervals, window_.front().start, {}, &Interval::start),
                std::ranges::lower_bound(track.intervals, window_.back().end, {}, &Interval::start)};
    }

    /// Counts the call, and says what its own time goes to. `lastOrigin` is that of the node before.
    OperatorStretch enter(const Interval& call, OperatorStretch own, CodeLocator::Origin& lastOrigin) {
        const OperatorRole role = roles_[call.name];
        const OperatorRole ofCaller = roles_[own.op.caller];
        bool isCaller =
            role != OperatorRole::Wrapper && (own.op.caller == 0 || ofCaller == OperatorRole::Plain);
        if (role == OperatorRole::Node) {
            // The engine's range holds one of the node's own name.
            isCaller = !own.inNode || trace_.names[call.name].starts_with("autograd::engine::");
            if (isCaller) {
                // Adding a gradient to its parameter has no forward operator, and follows the node that made
                // it.
                const CodeLocator::Origin origin = locator_.originOfNode(call.start, own.inNode);
                const bool accumulates = contains(trace_.names[call.name], "AccumulateGrad");
                own.origin = lastOrigin = origin || !accumulates ? origin : lastOrigin;
            }
            own.inNode = true;
        }
        const OperatorWork* work = own.op.work == nullptr ? formulas_.of(call) : nullptr;
        const bool isCounted = isCaller || work != nullptr ||
                               (role == OperatorRole::Aten && roles_[own.op.name] != OperatorRole::Aten);
        if (isCounted) {
            own.op = {isCaller ? call.name : own.op.caller, call.name, call.detail, work};
        }
        CodeCost& cost = table_.at(locator_.spotAt(call.start + call.duration / 2, own.origin), own.op);
        cost.calls += isCounted ? 1 : 0;
        cost.callerCalls += isCaller ? 1 : 0;
        ++cost.events;
        return own;
    }

    std::vector<OperatorStretch> flatten(const Track& thread) {
        std::vector<OperatorStretch> stretches;
        std::vector<OpenOperator> open;
        Nanos now = -timeLimit;
        const auto spend = [&](OperatorStretch stretch, Nanos until) {
            if (until > now) {
                stretch.span = {std::exchange(now, until), until};
                stretches.push_back(stretch);
            }
        };
        const auto closeUpTo = [&](Nanos time) {
            for (; !open.empty() && open.back().end <= time; open.pop_back()) {
                spend(open.back().own, open.back().end);
            }
        };
        CodeLocator::Origin lastOrigin;
        for (const Interval& call : inWindow(thread)) {
            if (!isInWindow(call.start)) {
                continue;
            }
            // Rounded times can put an end just past its parent's, so the middle decides.
            closeUpTo(call.start + call.duration / 2);
            const OperatorStretch own =
                enter(call, open.empty() ? OperatorStretch() : open.back().own, lastOrigin);
            if (!open.empty()) {
                spend(open.back().own, call.start);
            } else if (own.inNode && !stretches.empty() && stretches.back().inNode &&
                       call.start - now < maxGapBetweenNodes) {
                spend(own, call.start);
            }
            now = std::max(now, call.start);
            open.push_back({open.empty() ? call.end() : std::min(call.end(), open.back().end), own});
        }
        closeUpTo(timeLimit);
        return stretches;
    }

    void addHostTime(const OperatorStretch& stretch) {
        locator_.forEachSpotIn(stretch.span, stretch.origin, [&](Span piece, const CodeLocator::Spot& spot) {
            const Nanos idle = busy_.empty() ? 0 : piece.length() - lengthWithin(busy_, piece);
            table_.addHostTime(spot, stretch.op, piece, idle);
        });
    }

    CodeCost& costOfCall(const Track& thread, const Interval& call) {
        const Nanos middle = call.start + call.duration / 2;
        const std::vector<OperatorStretch>& own = stretches_[thread.lane];
        const auto found = std::ranges::upper_bound(
            own, middle, {}, [](const OperatorStretch& each) { return each.span.end; });
        const OperatorStretch around =
            found != own.end() && found->span.start <= middle ? *found : OperatorStretch();
        return table_.at(locator_.spotAt(middle, around.origin), around.op);
    }

    void addLaunches() {
        std::unordered_map<const Interval*, const Track*> threadOf;
        std::vector<const Interval*> calls;
        for (const Track* thread : trace_.tracksOf(TrackKind::Launches)) {
            for (const Interval& call : inWindow(*thread)) {
                if (isInWindow(call.start)) {
                    threadOf[calls.emplace_back(&call)] = thread;
                    CodeCost& cost = costOfCall(*thread, call);
                    cost.syncs += isSync(trace_.names[call.name]) ? 1 : 0;
                    ++cost.events;
                }
            }
        }
        const CorrelationIndex launches(std::move(calls));
        for (const Track* stream : trace_.tracksOf(TrackKind::GpuStream)) {
            for (const Interval& work : stream->intervals) {
                const Interval* call = work.end() > window_.front().start ? launches.find(work) : nullptr;
                if (call != nullptr) {
                    CodeCost& cost = costOfCall(*threadOf[call], *call);
                    cost.device += toSeconds(work.duration);
                    cost.transfers += containsAny(trace_.names[work.name], {"Memcpy HtoD", "Memcpy DtoH"})
                                          ? toSeconds(work.duration)
                                          : 0;
                }
            }
        }
    }

    void addMoments(std::vector<ModuleInfo>& modules) {
        std::map<std::string_view, double> calls;
        for (const CodeTrack::Moment& moment : trace_.code.moments) {
            if (isInWindow(moment.time)) {
                const CodeLocator::Spot spot = locator_.spotAt(moment.time, {});
                table_.at(spot, {}).events += eventsOfMoment;
                if (moment.entersModule && spot.phase != Phase::Backward && spot.phase != Phase::Eval) {
                    ++calls[trace_.code.places[moment.place].module];
                }
            }
        }
        for (ModuleInfo& module : modules) {
            module.calls = calls[module.path] / table_.steps();
        }
    }

    const Trace& trace_;
    const PhaseLine& phases_;
    SpanSet window_;
    SpanSet busy_;
    CodeLocator locator_;
    WorkFormulas formulas_;
    CostTable table_;
    std::vector<OperatorRole> roles_;
    std::map<std::string, std::vector<OperatorStretch>> stretches_; ///< By thread.
};

} // namespace

std::vector<CostStretch> measureCodeCosts(CodeProfile& profile, const Trace& trace, const PhaseLine& phases,
                                          const std::vector<Step*>& steps) {
    const std::vector<const Track*> threads = trace.tracksOf(TrackKind::Operators);
    std::vector<Span> spans;
    for (const Step* step : steps) {
        const Span span = step->hostSpan();
        const auto hasOperators = [span](const Track* thread) {
            const auto first = std::ranges::lower_bound(thread->intervals, span.start, {}, &Interval::start);
            return first != thread->intervals.end() && first->start < span.end;
        };
        if (spans.size() < CostTable::maxSteps && step->role != StepRole::Warmup &&
            std::ranges::any_of(threads, hasOperators)) {
            spans.push_back(span);
        }
    }
    return spans.empty() ? std::vector<CostStretch>()
                         : CostMeter(trace, phases, std::move(spans)).fill(profile);
}

} // namespace stepscope
