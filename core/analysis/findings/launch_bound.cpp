#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

Outcome launchBound(const Evidence& evidence) {
    const auto idle = evidence.gpuIdleFor(IdleCause::Launch);
    if (!evidence.onGpu) {
        return NothingFound();
    }
    if (!idle) {
        return needsKernels();
    }
    double launches = 0;
    double kernelTime = 0;
    for (const KernelRow& row : evidence.summary.kernels) {
        launches += row.callsPerStep;
        kernelTime += row.timePerStep;
    }
    if (evidence.shareOf(*idle) < 2 * hintShare || launches <= 0) {
        return NothingFound();
    }
    // A launch costs the host 5 to 20 µs, so longer kernels keep the queue filled. With those, idle time in
    // the passes is more likely the profiler's own cost.
    const bool shortKernels = kernelTime / launches < 30e-6;
    const bool compiled = evidence.run.observedOn("compiled");
    return Finding{
        .severity = shortKernels || evidence.shareOf(*idle) > 3 * warningShare
                        ? severityOfShare(evidence.shareOf(*idle))
                        : Severity::Hint,
        .summary = fmt::format(
            "The host cannot launch kernels fast enough, so the GPU waits for {:.0f}% of each step.",
            100 * evidence.shareOf(*idle)),
        .evidence = fmt::format("A step launches {} kernels of {} on average. The GPU idles for {} of {} "
                                "while the host is in the passes or the optimizer.",
                                formatNumber(launches), formatDuration(kernelTime / launches),
                                formatDuration(*idle), formatDuration(evidence.mean)),
        .fix = evidence.pick(
            {.trainer =
                 compiled
                     ? ""
                     : "Raise per_device_train_batch_size, or set TrainingArguments(torch_compile=True).",
             .builtIn = "Run with a larger --batch.",
             .otherwise = "Use a larger batch, or launch less with torch.compile(mode=\"reduce-overhead\") "
                          "and a fused optimizer."}),
        .caution = "A larger batch changes results.",
        .savingPerStep = {0.3 * *idle, 0.9 * *idle},
        .focus = evidence.focusOn(IdleCause::Launch).value_or(Focus{Focus::View::Kernels})};
}

} // namespace stepscope::findings
