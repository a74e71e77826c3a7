#include "core/analysis/findings/fix_wording.h"
#include "core/analysis/findings/memory_headroom.h"

namespace stepscope::findings {
namespace {

constexpr Nanos maxLaunchTime = 2 * millisecond;

/// Whether the idle time lies in a few gaps that are far too long for a launch.
bool isHostCode(const Evidence& evidence) {
    double inLongGaps = 0;
    for (const GpuGap& gap : evidence.run.gpuGaps) {
        inLongGaps +=
            gap.cause == IdleCause::Launch && gap.duration > maxLaunchTime ? toSeconds(gap.duration) : 0;
    }
    double all = 0;
    for (const Step& step : evidence.run.steps) {
        all += toSeconds(step.gpu.value_or(StepGpu()).idle[IdleCause::Launch]);
    }
    return evidence.summary.onDeviceClock && evidence.run.observedNumber(SettingKey::DevicesUsed) == 1 &&
           inLongGaps > 0.7 * all;
}

Finding hostCodeInPasses(const Evidence& evidence, double idle) {
    return {
        .severity = severityOfShare(evidence.shareOf(idle)),
        .summary = fmt::format("Host code inside the passes keeps the GPU waiting for {:.0f}% of each step.",
                               100 * evidence.shareOf(idle)),
        .evidence = fmt::format("The GPU idles for {} of {}, in stretches of milliseconds in which the host "
                                "launches nothing.{}",
                                formatDuration(idle), formatDuration(evidence.mean),
                                evidence.whereIn({Phase::Forward})),
        .fix =
            {.advice =
                 "Move that work into the loader's workers or onto the GPU, or do it once before training."},
        .edit =
            [](Scenario& scenario) {
                scenario.forEach([&](Activity& activity) {
                    const bool isPause = activity.time > toSeconds(maxLaunchTime) / 2 ||
                                         scenario.model.detail != Detail::Kernels;
                    activity.time *=
                        activity.kind == TaskKind::Work && activity.isInPasses() && isPause ? 0 : 1;
                });
            },
        .focus = evidence.focusOn(IdleCause::Launch).value_or(Focus{Focus::View::Utilisation})};
}

/// Doubles the batch, and halves an even accumulation so that a step has as many samples as before.
Fix launchFix(const Evidence& evidence, bool hasRoom) {
    if (!hasRoom) {
        return {.advice = "Twice the batch would not fit in memory, so " + howToLaunchLess(evidence) + "."};
    }
    const auto batch = evidence.run.observedNumber(SettingKey::BatchSize);
    if (!batch) {
        return {.risk = Risk::Numerics,
                .advice = "Use a larger batch, or " + howToLaunchLess(evidence) + "."};
    }
    Fix fix{{{SettingKey::BatchSize, static_cast<std::int64_t>(2 * *batch)}}, Risk::Numerics};
    const std::int64_t accumulation =
        std::llround(evidence.run.observedNumber(SettingKey::GradAccum).value_or(1));
    if (accumulation % 2 == 0) {
        fix.changes.push_back({SettingKey::GradAccum, accumulation / 2});
    }
    return fix;
}

} // namespace

RuleResult launchBound(const Evidence& evidence) {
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
    if (isHostCode(evidence)) {
        return hostCodeInPasses(evidence, *idle);
    }
    // A launch costs the host 5 to 20 µs, so longer kernels keep the queue filled. With those, a trace's idle
    // time in the passes is more likely the profiler's own cost.
    const bool shortKernels = kernelTime / launches < 30e-6;
    const bool hasRoom = twiceTheBatchFits(evidence).value_or(true);
    const Fix fix = launchFix(evidence, hasRoom);
    return Finding{
        .severity =
            shortKernels || evidence.summary.onDeviceClock || evidence.shareOf(*idle) > 3 * warningShare
                ? severityOfShare(evidence.shareOf(*idle))
                : Severity::Hint,
        .summary = fmt::format(
            "The host cannot launch kernels fast enough, so the GPU waits for {:.0f}% of each step.",
            100 * evidence.shareOf(*idle)),
        .evidence = fmt::format("A step launches {} kernels of {} on average. The GPU idles for {} of {} "
                                "while the host is in the passes or the optimizer.",
                                formatNumber(launches), formatDuration(kernelTime / launches),
                                formatDuration(*idle), formatDuration(evidence.mean)),
        .fix = fix,
        .caution = hasRoom ? "A larger batch changes results." : "",
        .edit = fix.changes.empty() ? atMost(launchingScaled(0)) : editOf(fix.changes),
        .focus = evidence.focusOn(IdleCause::Launch).value_or(Focus{Focus::View::Kernels})};
}

} // namespace stepscope::findings
