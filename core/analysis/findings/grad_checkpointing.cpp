#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

Outcome gradCheckpointing(const Evidence& evidence) {
    const Run& run = evidence.run;
    if (!run.observedOn("grad_checkpointing")) {
        return evidence.watched() ? Outcome(NothingFound())
                                  : needsRecording("whether activations are recomputed");
    }
    const Device* device = run.mainDevice();
    const double capacity =
        evidence.onCpu ? run.factNumber("memory_bytes").value_or(0)
                       : static_cast<double>(device != nullptr ? device->memoryBytes.value_or(0) : 0);
    if (capacity <= 0 || !evidence.summary.peakMemoryBytes) {
        return needsRecording("how much memory is free");
    }
    const auto peak = static_cast<double>(*evidence.summary.peakMemoryBytes);
    if (peak > 0.6 * capacity) {
        return NothingFound();
    }
    // Recomputing repeats the forward pass once, and its hooks cost up to half as much again.
    const PhaseSeconds& times =
        evidence.summary.devicePhases ? *evidence.summary.devicePhases : evidence.phases;
    const double repeat = std::min(times[Phase::Forward], times[Phase::Backward] / 2);
    return Finding{
        .severity = peak < 0.35 * capacity && evidence.shareOf(repeat) >= warningShare ? Severity::Warning
                                                                                       : Severity::Hint,
        .summary =
            fmt::format("Gradient checkpointing repeats the forward pass, though {:.0f}% of memory is free.",
                        100 * (1 - peak / capacity)),
        .evidence =
            fmt::format("Memory peaked at {} of {}. The forward pass takes {} and the backward pass, with "
                        "its repeat, {}.",
                        formatBytes(peak), formatBytes(capacity), formatDuration(times[Phase::Forward]),
                        formatDuration(times[Phase::Backward])),
        .fix =
            evidence.pick({.trainer = "Set TrainingArguments(gradient_checkpointing=False).",
                           .builtIn = "Run without --grad-checkpointing.",
                           .otherwise = "Turn checkpointing off, as model.gradient_checkpointing_disable() "
                                        "does, or keep it for some layers only."}),
        .caution = "Activations then stay in memory, which can run out on the longest batch.",
        .savingPerStep = {0.5 * repeat, 1.5 * repeat},
        .focus = {.view = Focus::View::Settings, .setting = "grad_checkpointing"}};
}

} // namespace stepscope::findings
