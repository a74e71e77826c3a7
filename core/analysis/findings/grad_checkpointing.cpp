#include "core/analysis/findings/memory_headroom.h"
#include "core/base/json_scanner.h"

#include <algorithm>
#include <cmath>

namespace stepscope::findings {
namespace {

/// How many times the measured step's activations the longest batch may take.
double growthToLongestBatch(const Run& run) {
    // Where lengths vary, the longest batch of the data set may not have been recorded.
    constexpr double unseenLengths = 1.25;
    const double measuredStep = run.factNumber(FactKey::RecomputedActivationStep).value_or(0);
    double measured = 0;
    double maxInput = 0;
    for (const Step& step : run.steps) {
        maxInput = std::max(maxInput, largestInput(step));
        if (step.rank == run.steps.front().rank && step.index == measuredStep) {
            measured = largestInput(step);
        }
    }
    if (measured <= 0) {
        return 1;
    }
    const auto shorter =
        std::ranges::count_if(run.steps, [&](const Step& step) { return largestInput(step) < maxInput; });
    const bool varies = measured < maxInput || 4 * shorter > std::ssize(run.steps);
    // Unfused attention keeps its scores, which grow with the square of the length.
    const bool fused = run.deviceKind() == DeviceKind::Cuda &&
                       containsAny(run.observedText(SettingKey::Attention), {"sdpa", "flash", "fused"});
    return std::pow(maxInput / measured * (varies ? unseenLengths : 1), fused ? 1 : 2);
}

} // namespace

RuleResult gradCheckpointing(const Evidence& evidence) {
    const Run& run = evidence.run;
    if (!run.observedOn(SettingKey::GradCheckpointing)) {
        return evidence.watched() ? RuleResult(NothingFound())
                                  : needsRecording("whether activations are recomputed");
    }
    const auto room = memoryRoom(evidence);
    if (!room) {
        return needsRecording("how much memory is free");
    }
    const double measured = run.factNumber(FactKey::RecomputedActivationBytes).value_or(0);
    if (measured <= 0) {
        return NotMeasured{"The memory that checkpointing saves was not measured, so it may be needed.",
                           "Record the script with stepscope record, and without torch.compile."};
    }
    const double needed = measured * growthToLongestBatch(run);
    const bool fits = needed <= room->spare();
    const double share = fits ? 1 : std::floor(10 * room->spare() / needed) / 10;
    // Recomputing repeats the forward pass once.
    const PhaseSeconds& times =
        evidence.summary.devicePhases ? *evidence.summary.devicePhases : evidence.phases;
    // The forward phase may be slow in a part that is not repeated, such as the loss function.
    const auto& speed = evidence.expected.speed;
    const double ceiling = 2 * (speed ? speed->maxRecomputation : std::nullopt).value_or(HUGE_VAL);
    const double repeat = share * std::min({times[Phase::Forward], times[Phase::Backward] / 2, ceiling});
    if (!fits && evidence.shareOf(repeat) < hintShare) {
        return NothingFound();
    }
    const std::string keep = fmt::format(
        "Keep checkpointing: without it, memory may run out. {}",
        evidence.pick({.builtIn = "It can go only with a smaller --batch and a larger --grad-accum.",
                       .otherwise = fmt::format("Call up to {:.0f}% of the checkpointed layers directly.",
                                                100 * share)}));
    return Finding{
        .severity = fits && evidence.shareOf(repeat) >= warningShare ? Severity::Warning : Severity::Hint,
        .summary =
            fits ? "Gradient checkpointing repeats the forward pass, though the activations would fit in "
                   "memory."
                 : fmt::format("Memory has room for {:.0f}% of the activations that gradient checkpointing "
                               "recomputes.",
                               100 * share),
        .evidence =
            fmt::format("Keeping them takes {} more on the longest batch. Memory peaked at {} of {}, and {} "
                        "is spare. The forward pass takes {} and the backward pass, with its repeat, {}.",
                        formatBytes(needed), formatBytes(room->peak), formatBytes(room->capacity),
                        formatBytes(room->spare()), formatDuration(times[Phase::Forward]),
                        formatDuration(times[Phase::Backward])),
        .fix = fits ? Fix{{{SettingKey::GradCheckpointing, false}}, Risk::Memory}
                    : Fix{.risk = Risk::Memory, .advice = keep},
        .caution = "A batch much longer than any recorded needs more memory.",
        .edit = partly(changes::noCheckpointing, share),
        .focus = {.view = Focus::View::Settings,
                  .setting = std::string(keyOf(SettingKey::GradCheckpointing))}};
}

} // namespace stepscope::findings
