#include "core/trace/step_memory.h"
#include "core/base/text.h"
#include "core/trace/memory_blocks.h"
#include "core/trace/operator_inputs.h"

#include <cmath>
#include <fmt/format.h>
#include <set>

namespace stepscope {
namespace {

/// Those of the device that has most, and of a GPU if there is any.
std::vector<MemoryEvent> eventsOfTrainingDevice(const Trace& trace, bool onGpu) {
    std::map<int, std::size_t> counts;
    for (const MemoryEvent& event : trace.memoryEvents) {
        counts[event.device] += (event.device >= 0) == onGpu ? 1 : 0;
    }
    const auto busiest = std::ranges::max_element(counts, {}, &std::pair<const int, std::size_t>::second);
    std::vector<MemoryEvent> events;
    std::ranges::copy_if(trace.memoryEvents, std::back_inserter(events), [&](const MemoryEvent& event) {
        return event.device == busiest->first && busiest->second > 0;
    });
    std::ranges::stable_sort(events, {}, &MemoryEvent::time);
    return events;
}

class BlockFinder {
public:
    BlockFinder(const Run& run, const Trace& trace, const PhaseLine& phases,
                const std::vector<CostStretch>& costs, const Step& step)
        : run_(run), trace_(trace), phases_(phases), costs_(costs), step_(step.hostSpan()),
          casts_(trace.intervalsNamed({TrackKind::Operators},
                                      [](std::string_view name) { return name == "aten::_to_copy"; })) {
        std::ranges::sort(casts_, {}, &Interval::start);
        if (step.paddedTokens && step.samples > 0) {
            square_ = fmt::format(",{0},{0}]", *step.paddedTokens / step.samples.value_or(1));
        }
        for (const HeldTensors& held : trace.heldTensors) {
            for (const TensorInput& weight : contains(held.shape, ",") ? parseInputs("[" + held.shape + "]")
                                                                       : std::vector<TensorInput>()) {
                weightShapes_.insert(weight.shape);
                weightSizes_.insert({2 * weight.elements(), 4 * weight.elements()});
            }
        }
    }

    std::vector<MemoryBlock> blocksOf(const std::vector<MemoryEvent>& events) {
        std::unordered_map<std::int64_t, std::size_t> open;
        // Only a GPU's allocator counts what it held before the profiler started.
        double older =
            events.front().device >= 0 ? events.front().allocated - events.front().bytes : HUGE_VAL;
        for (const MemoryEvent& event : events) {
            const auto known = open.find(event.address);
            if (known != open.end()) {
                blocks_[known->second].life.end = event.time;
                open.erase(known);
            } else if (event.bytes < 0 && event.device >= 0) {
                // zero_grad belongs to the optimizer's phase.
                const bool isGradient = phaseAt(phases_, event.time) == Phase::Optimizer;
                blocks_.push_back(
                    {{.role = isGradient ? MemoryRole::Gradients : MemoryRole::Other, .bytes = -event.bytes},
                     {-timeLimit, event.time}});
                older += event.bytes;
            }
            if (event.bytes > 0) {
                open[event.address] = blocks_.size();
                blocks_.push_back({{.bytes = event.bytes}, {event.time, timeLimit}});
            }
        }
        for (const Phase pass : {Phase::Forward, Phase::Backward}) {
            for (MemoryBlock& block : blocks_) {
                if (block.life.start > -timeLimit &&
                    (phaseAt(phases_, block.life.start) == Phase::Backward) == (pass == Phase::Backward)) {
                    describe(block);
                }
            }
        }
        addOlderBlocks(std::max(older, 0.0));
        return std::move(blocks_);
    }

private:
    [[nodiscard]] const CodeCost* costAt(Nanos time) const {
        const auto next = std::ranges::upper_bound(costs_, time, {},
                                                   [](const CostStretch& each) { return each.span.start; });
        const bool isInside = next != costs_.begin() && time < next[-1].span.end && next[-1].cost >= 0;
        return isInside ? &run_.code.costs[static_cast<std::size_t>(next[-1].cost)] : nullptr;
    }

    /// What the backward pass makes and leaves behind is a gradient.
    [[nodiscard]] bool outlivesBackward(Span life) const {
        bool outlives = false;
        forEachPhaseIn(phases_, life, [&](Span, Phase phase) {
            outlives = outlives || phase == Phase::Optimizer || phase == Phase::Forward;
        });
        return outlives;
    }

    [[nodiscard]] bool castsWeight(Nanos time) const {
        const auto next = std::ranges::upper_bound(casts_, time, {}, &Interval::start);
        if (next == casts_.begin() || time > next[-1]->end()) {
            return false;
        }
        std::vector<TensorInput> inputs = parseInputs(trace_.names[next[-1]->detail]);
        return !inputs.empty() && weightShapes_.contains(inputs.front().shape);
    }

    /// A GPU's allocator hands out up to a mebibyte more than was asked for.
    static bool holdsOneOf(const std::set<double>& sizes, double bytes, bool eitherWay) {
        constexpr double mebibyte = 1 << 20;
        const double slack = bytes > mebibyte ? mebibyte : 511;
        const auto nearest = sizes.lower_bound(bytes - slack);
        return nearest != sizes.end() && *nearest <= bytes + (eitherWay ? slack : 0);
    }

    /// The backward pass's blocks come last, since their sizes are judged by the forward pass's.
    void describe(MemoryBlock& block) {
        const Phase phase = phaseAt(phases_, block.life.start);
        const CodeCost* cost = costAt(block.life.start);
        MemoryHolder& holder = block.holder;
        if (cost != nullptr) {
            holder.module = run_.code.places[cost->place].module;
            holder.line = run_.code.places[cost->place].line;
        }
        const bool isOfWeight = holdsOneOf(weightSizes_, holder.bytes, false);
        const bool isWeightCast = isOfWeight && castsWeight(block.life.start);
        if (phase == Phase::Optimizer) {
            holder.role = MemoryRole::Optimizer;
        } else if (phase == Phase::Backward &&
                   (outlivesBackward(block.life) || isWeightCast ||
                    (isOfWeight && !holdsOneOf(activationSizes_, holder.bytes, true)))) {
            holder.role = MemoryRole::Gradients;
        } else if (isWeightCast) {
            holder.role = MemoryRole::Parameters;
        } else {
            // The batch itself is made or copied between the phases.
            holder.role = phase == Phase::Checkpoint || phase == Phase::Compile ? MemoryRole::Other
                                                                                : MemoryRole::Activations;
            const bool isScores = cost != nullptr && !square_.empty() &&
                                  (contains(cost->shapes, square_) || cost->name == "aten::bmm");
            block.part = isScores ? &MemoryDemand::quadratic : &MemoryDemand::linear;
            if (phase != Phase::Backward) {
                activationSizes_.insert(holder.bytes);
            }
        }
    }

    /// The process's list names as much of the older bytes as it can.
    void addOlderBlocks(double older) {
        double seenGradients = 0;
        for (const MemoryBlock& block : blocks_) {
            // They exist at least up to the update, which may drop them.
            const bool isUpdated = block.life.start >= step_.start && block.life.start < step_.end &&
                                   outlivesBackward(block.life);
            seenGradients += block.holder.role == MemoryRole::Gradients && isUpdated ? block.holder.bytes : 0;
        }
        double gradients = 0;
        for (const HeldTensors& held : trace_.heldTensors) {
            gradients += held.role == MemoryRole::Gradients ? held.bytes : 0;
        }
        const double keptShare = gradients > seenGradients ? 1 - seenGradients / gradients : 0;
        for (const HeldTensors& held : trace_.heldTensors) {
            const double bytes = std::min(
                older, std::round(held.bytes * (held.role == MemoryRole::Gradients ? keptShare : 1)));
            blocks_.push_back({{.role = held.role, .module = held.module, .bytes = bytes}});
            older -= bytes;
        }
        blocks_.push_back({{.bytes = std::isinf(older) ? 0 : older}});
    }

    const Run& run_;
    const Trace& trace_;
    const PhaseLine& phases_;
    const std::vector<CostStretch>& costs_;
    Span step_;
    std::vector<const Interval*> casts_;
    std::string square_;
    std::set<std::vector<double>> weightShapes_;
    std::set<double> weightSizes_;
    std::set<double> activationSizes_;
    std::vector<MemoryBlock> blocks_;
};

/// What a step allocates and the next one does not free, at places that do so in the last step too.
std::vector<MemoryHolder> pilingUp(const std::vector<MemoryBlock>& blocks, Span lastStep, Span stepBefore) {
    std::vector<MemoryHolder> kept;
    std::set<std::pair<std::string, SourceLine>> keepingOn;
    for (const MemoryBlock& block : blocks) {
        if (block.life.end == timeLimit && block.life.start >= lastStep.start) {
            keepingOn.emplace(block.holder.module, block.holder.line);
        } else if (block.life.end == timeLimit && block.life.start >= stepBefore.start) {
            kept.push_back(block.holder);
        }
    }
    std::erase_if(kept, [&](const MemoryHolder& holder) {
        return !keepingOn.contains({holder.module, holder.line});
    });
    return mergedHolders(kept);
}

} // namespace

void measureMemory(Run& run, const Trace& trace, const PhaseLine& phases, const std::vector<Step*>& captured,
                   const std::vector<CostStretch>& costs) {
    const std::vector<MemoryEvent> events =
        eventsOfTrainingDevice(trace, run.deviceKind() == DeviceKind::Cuda);
    std::vector<const Step*> steps;
    std::ranges::copy_if(captured, std::back_inserter(steps), [&](const Step* step) {
        return !costs.empty() && holdsMiddle({{costs.front().span.start, costs.back().span.end}}, *step);
    });
    if (events.empty() || steps.empty()) {
        return;
    }
    // A later step knows the blocks that the one before left it.
    const Step& step = **std::ranges::max_element(steps, {}, [&](const Step* each) {
        return std::tuple(each != captured.front(), each->paddedTokens, each->samples, each->index);
    });
    const std::vector<MemoryBlock> blocks = BlockFinder(run, trace, phases, costs, step).blocksOf(events);
    run.memory = profileOfBlocks(blocks, step.hostSpan(), phases);
    if (steps.size() > 1) {
        run.memory.growth = pilingUp(blocks, steps.back()->hostSpan(), steps[steps.size() - 2]->hostSpan());
    }
    double largest = 0;
    for (const MemoryBlock& block : blocks) {
        const bool counts = block.holder.role == MemoryRole::Activations && block.life.start >= step.start &&
                            block.life.start < step.end();
        largest = std::max(largest, counts ? block.holder.bytes : 0);
    }
    run.setFact(FactKey::LargestActivationBytes, largest);
    run.setFact(FactKey::MemoryStep, std::int64_t{step.index});
    if (const double reserved = std::ranges::max(events, {}, &MemoryEvent::reserved).reserved; reserved > 0) {
        run.setFact(FactKey::ReservedBytes, reserved);
    }
}

} // namespace stepscope
