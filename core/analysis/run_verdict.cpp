#include "core/analysis/run_verdict.h"

#include "core/analysis/slice.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <fmt/format.h>

#include <algorithm>

namespace stepscope {
namespace {

std::string_view whileIdle(IdleCause cause) {
    constexpr std::array<std::string_view, 9> phrases{
        "waiting for data",     "during copies",        "after syncs",
        "waiting for launches", "during communication", "during evaluation",
        "during saves",         "during compiling",     "during other host work"};
    return phrases.at(static_cast<std::size_t>(cause));
}

/// By cause: from the kernels where there are some, else from the dips in the samples.
IdleSeconds idleByCause(const Analysis& analysis) {
    if (analysis.summary.gpu && analysis.summary.gpu->idlePerStep) {
        return *analysis.summary.gpu->idlePerStep;
    }
    IdleSeconds idle;
    for (const GpuGap& gap : analysis.run.gpuGaps) {
        idle[gap.cause] += analysis.run.steps.empty() ? 0 : toSeconds(gap.duration);
    }
    return idle;
}

/// Empty where the GPU is busy enough that its dips do not matter.
std::string describeIdleGpu(const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    const double busy = summary.gpu ? summary.gpu->busyShare : summary.sampledGpuShare.value_or(1);
    const IdleSeconds idle = idleByCause(analysis);
    if (busy > busyEnough || idle.sum() <= 0) {
        return "";
    }
    auto causes = allOf<IdleCause>();
    std::ranges::stable_sort(causes, std::greater<>(), [&](IdleCause cause) { return idle[cause]; });
    std::vector<std::string> parts;
    for (const IdleCause cause : std::span(causes).first(2)) {
        if (idle[cause] >= 0.15 * idle.sum()) {
            parts.push_back(fmt::format("{:.0f}% {}", 100 * idle[cause] / idle.sum(), whileIdle(cause)));
        }
    }
    const bool several = std::ranges::count_if(summary.devices, &DeviceFigures::used) > 1;
    return parts.empty() ? ""
                         : fmt::format("The {} busy {} of the time; {} idle time is {}.",
                                       several ? "GPUs are" : "GPU is", formatPercent(busy),
                                       several ? "their" : "its", listed(parts));
}

std::string describeUntimedRun(const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    if (const std::string range = describeShortRange(analysis.run); !range.empty()) {
        return sentences(
            {range,
             summary.gpu ? "The GPU was busy for " + formatPercent(summary.gpu->busyShare) + " of it." : ""});
    }
    if (summary.gpu) {
        return fmt::format("No steps were found. The {} busy for {} of {}.",
                           analysis.run.deviceKind() == DeviceKind::Xla ? "TPU was" : "GPU was",
                           formatPercent(summary.gpu->busyShare), formatDuration(summary.gpu->span));
    }
    if (const auto& peak = summary.memory.atPeak) {
        const MemoryRole most =
            std::ranges::max(allOf<MemoryRole>(), {}, [&](MemoryRole role) { return (*peak)[role]; });
        return fmt::format("Tensors peak at {}{}. There are no steps, so the speed is unknown.",
                           formatBytes(peak->sum()),
                           most == MemoryRole::Other
                               ? ""
                               : fmt::format(", {} of it {}", formatBytes((*peak)[most]), keyOf(most)));
    }
    if (summary.sawtooth && analysis.run.info.kind == RunKind::Import) {
        return describeSawtooth(*summary.sawtooth);
    }
    if (analysis.run.info.status == RunStatus::Running) {
        return "No step has ended yet.";
    }
    return summary.steps.count > 0
               ? fmt::format("The log covers {} but not their time, so the speed is unknown.",
                             formatCount(summary.steps.count, "step"))
               : "No steps were recorded, so the speed is unknown.";
}

bool isWarning(const Finding& finding) {
    return finding.severity != Severity::Hint;
}

/// Whether the step is slower than expected by more than twice what all warnings together could save.
bool outrunsFindings(const Analysis& analysis) {
    const auto& speed = analysis.expected.speed;
    if (!speed || speed->pace != Pace::Slower) {
        return false;
    }
    double saved = 0;
    for (const Finding& finding : analysis.findings) {
        saved += isWarning(finding) ? finding.savingPerStep.high : 0;
    }
    return analysis.summary.steps.mean.value_or(0) - speed->expected.high > 2 * saved;
}

/// The lead for a run that neither failed nor diverged.
Lead leadOnSpeed(const Analysis& analysis) {
    if (!analysis.summary.steps.mean) {
        return Lead::NoStepTimes;
    }
    const bool warns = std::ranges::any_of(analysis.findings, isWarning);
    if (outrunsFindings(analysis) && findingWithId(analysis, "setting_not_applied") == nullptr) {
        return Lead::Unexplained;
    }
    if (warns) {
        return Lead::Finding;
    }
    const Summary& summary = analysis.summary;
    const double busy = summary.gpu ? summary.gpu->busyShare : summary.sampledGpuShare.value_or(1);
    // Without an expected speed, nothing says that the passes' own time is in order.
    const auto& speed = analysis.expected.speed;
    const bool isExplained = speed && speed->pace != Pace::Impossible && speed->pace != Pace::Slower &&
                             findingWithId(analysis, "hot_spot") == nullptr;
    return summary.measures(Phase::Forward) && busy > busyEnough && isExplained ? Lead::Healthy
                                                                                : Lead::NoSingleCause;
}

/// Where no rule names a cause, the place of the time is the best lead.
std::string describeWhereTimeGoes(const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    if (!summary.exposedPhases || !summary.measures(Phase::Forward)) {
        return "";
    }
    const PhaseSeconds& phases = *summary.exposedPhases;
    const Phase longest = std::ranges::max(allOf<Phase>(), {}, [&](Phase phase) { return phases[phase]; });
    std::vector<std::string> parts{fmt::format("The {} phase takes {:.0f}% of the step",
                                               lowercase(labelOf(longest)),
                                               100 * phases[longest] / phases.sum())};
    const CodeTimes& code = analysis.code;
    if (!code.lines.empty() && code.lines.front().time > 0.1 * phases.sum()) {
        parts.push_back(fmt::format("the longest line is {} ({:.0f}%)",
                                    describePlace(code.lines.front().place),
                                    100 * code.lines.front().time / phases.sum()));
    }
    const auto module = std::ranges::max_element(code.modules, {}, &ModuleTime::own);
    if (module != code.modules.end() && module->own > 0.1 * phases.sum()) {
        parts.push_back(fmt::format("the longest module is `{}` ({:.0f}%)", module->info.path,
                                    100 * module->own / phases.sum()));
    }
    return joined(parts, "; ") + ".";
}

std::string describeLeadingFinding(const Analysis& analysis) {
    const Finding& first = analysis.findings.front();
    const auto& speed = analysis.expected.speed;
    const std::string saving = describeSaving(first);
    // Near the hardware's limit, the reader should know that nothing else is wrong.
    if (first.id == "slow_precision" && speed && speed->pace == Pace::AtLimit) {
        return sentences({first.summary, speed->verdict});
    }
    // A straggler's own warning says why it is late.
    const auto cause = std::ranges::find_if(analysis.findings, [&](const Finding& other) {
        return first.id == "straggler_rank" && &other != &first && isWarning(other) &&
               other.ranks == first.ranks;
    });
    return sentences({first.summary, cause != analysis.findings.end() ? cause->summary : "",
                      saving.empty() ? "" : "Fixing that would save " + saving + "."});
}

std::string describeSpeedOfRun(const Analysis& analysis, Lead lead) {
    const bool warns = std::ranges::any_of(analysis.findings, isWarning);
    const std::string expected = analysis.expected.speed ? analysis.expected.speed->verdict : "";
    const std::string step = formatDuration(analysis.summary.steps.mean.value_or(0));
    switch (lead) {
    case Lead::NoStepTimes:
        return sentences({describeUntimedRun(analysis), warns ? analysis.findings.front().summary : ""});
    case Lead::Unexplained:
        return sentences(
            {expected, warns ? "The findings explain less than half of that." : "No finding explains that.",
             describeWhereTimeGoes(analysis), describeIdleGpu(analysis)});
    case Lead::Finding: return sentences({describeLeadingFinding(analysis), describeIdleGpu(analysis)});
    case Lead::Healthy:
        return sentences(
            {fmt::format("A step takes {}, and nothing that was measured holds it back much.", step),
             expected, analysis.code.lines.empty() ? "" : describeWhereTimeGoes(analysis)});
    default:
        if (!analysis.summary.measures(Phase::Forward) && !analysis.summary.gpu) {
            return fmt::format("A step took {}. The log does not show where that time went.", step);
        }
        return sentences({fmt::format("A step takes {}, and no single cause stands out.", step), expected,
                          describeWhereTimeGoes(analysis), describeIdleGpu(analysis)});
    }
}

/// A run that went wrong gets no clean bill, but a finding may say why it did.
std::string describeSpeedOfFaultyRun(const Analysis& analysis) {
    if (const Finding* death = findingWithId(analysis, "out_of_memory")) {
        return sentences({death->summary, death->fixText});
    }
    const Lead lead = leadOnSpeed(analysis);
    if (lead == Lead::Finding || lead == Lead::Unexplained) {
        return describeSpeedOfRun(analysis, lead);
    }
    const auto mean = analysis.summary.steps.mean;
    return mean ? fmt::format("A step took {}.", formatDuration(*mean)) : "";
}

} // namespace

std::string describeFailure(const Analysis& analysis) {
    const std::int64_t steps = analysis.summary.steps.count;
    return fmt::format("failed{} {}", analysis.run.factOn(FactKey::OutOfMemory) ? " for lack of memory" : "",
                       steps > 0 ? "after " + formatCount(steps, "step") : "before its first step ended");
}

std::string describeDivergence(const Run& run) {
    // Mixed precision overflows now and then, skips that update and goes on.
    constexpr std::int64_t minSteps = 3;
    const double count = run.factNumber(FactKey::NonFiniteLossSteps).value_or(0);
    if (count < minSteps) {
        return "";
    }
    if (run.steps.empty()) {
        return "The loss stopped being finite (NaN or infinite).";
    }
    // A step has no loss where that was not finite. A rank that never has one may just not compute it.
    std::int64_t last = 0;
    std::int64_t all = 0;
    for (const int rank : ranksOf(run)) {
        const std::span<const Step> steps = stepsOfRank(run, rank);
        const auto finite = std::find_if(steps.rbegin(), steps.rend(),
                                         [](const Step& step) { return step.loss.has_value(); });
        const std::int64_t lossless = finite - steps.rbegin();
        if (lossless > last && count >= static_cast<double>(lossless) / 2) {
            last = lossless;
            all = std::ssize(steps);
        }
    }
    return last < minSteps
               ? ""
               : fmt::format("The loss stopped being finite: it is NaN or infinite in the last {} of {}.",
                             formatCount(last), formatCount(all, "step"));
}

void addVerdict(Analysis& analysis) {
    const bool failed =
        analysis.run.info.status == RunStatus::Failed && describeShortRange(analysis.run).empty();
    const std::string divergence = describeDivergence(analysis.run);
    const bool isFaulty = failed || !divergence.empty();
    if (auto& speed = analysis.expected.speed) {
        const bool hasOtherFault = std::ranges::any_of(analysis.findings, [](const Finding& finding) {
            return isWarning(finding) && finding.id != "slow_precision";
        });
        wordSpeedVerdict(*speed, analysis.run, analysis.summary.steps.mean.value_or(0),
                         !isFaulty && !hasOtherFault);
    }
    if (isFaulty) {
        analysis.lead = failed ? Lead::Failure : Lead::Divergence;
        analysis.verdict = sentences({failed ? "The run " + describeFailure(analysis) + "." : "", divergence,
                                      describeSpeedOfFaultyRun(analysis)});
    } else {
        analysis.lead = leadOnSpeed(analysis);
        analysis.verdict = describeSpeedOfRun(analysis, analysis.lead);
    }
}

} // namespace stepscope
