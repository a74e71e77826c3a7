#include "core/analysis/analysis.h"

#include "core/analysis/findings/diagnose.h"
#include "core/base/text.h"
#include "core/base/units.h"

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
    if (busy > 0.85 || idle.sum() <= 0) {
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
    if (summary.gpu) {
        return fmt::format("No steps were found. The {} busy for {} of {}.",
                           analysis.run.deviceKind() == DeviceKind::Xla ? "TPU was" : "GPU was",
                           formatPercent(summary.gpu->busyShare), formatDuration(summary.gpu->span));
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

std::string verdictOf(const Analysis& analysis) {
    const bool warns = !analysis.findings.empty() && analysis.findings.front().severity != Severity::Hint;
    std::vector<std::string> sentences;
    if (!analysis.summary.steps.mean) {
        sentences = {describeUntimedRun(analysis), warns ? analysis.findings.front().summary : ""};
    } else if (warns) {
        const Finding& first = analysis.findings.front();
        const std::string saving = describeSaving(first);
        // Near the hardware's limit, the reader should know that nothing else is wrong.
        const bool atLimit = first.id == "slow_precision" && analysis.expected.speed &&
                             analysis.expected.speed->flopsUtilisation >= 0.6;
        sentences = {first.summary,
                     atLimit ? analysis.expected.speed->verdict
                             : (saving.empty() ? "" : "Fixing that would save " + saving + "."),
                     describeIdleGpu(analysis)};
    } else if (analysis.run.steps.empty()) {
        sentences = {fmt::format("A step took {}. The log does not show where that time went.",
                                 formatDuration(*analysis.summary.steps.mean))};
    } else {
        sentences = {fmt::format("A step takes {}, and nothing that was measured holds it back much.",
                                 formatDuration(*analysis.summary.steps.mean)),
                     analysis.expected.speed ? analysis.expected.speed->verdict : "",
                     describeIdleGpu(analysis)};
    }
    std::erase(sentences, "");
    return joined(sentences, " ");
}

} // namespace

std::string describeSaving(const Finding& finding) {
    const auto between = [](double low, double high) {
        return low > 0 ? formatDuration(low) + " to " + formatDuration(high)
                       : "up to " + formatDuration(high);
    };
    if (finding.savingPerStep.high <= 0) {
        return "";
    }
    const std::string perStep = between(finding.savingPerStep.low, finding.savingPerStep.high) + " a step";
    const Range hours = finding.savingHours.value_or(Range{});
    return hours.high * 60 >= 1
               ? fmt::format("{} ({} of the run)", perStep, between(hours.low * 3600, hours.high * 3600))
               : perStep;
}

std::string describeSawtooth(const Sawtooth& sawtooth) {
    const std::string level =
        fmt::format("GPU utilisation averages {:.0f}% over the active {}", 100 * sawtooth.mean,
                    formatDuration(toSeconds(sawtooth.active.length())));
    if (!sawtooth.period) {
        return level + ", with no sawtooth.";
    }
    return fmt::format("{}. It dips from {:.0f}% to {:.0f}% about every {}, {} in all.{}", level,
                       100 * sawtooth.peak, 100 * sawtooth.trough, formatDuration(*sawtooth.period),
                       formatCount(sawtooth.dips, "time"),
                       *sawtooth.period < 3 * sawtooth.sampleInterval
                           ? " The samples are too far apart to be sure of that period."
                           : "");
}

Analysis analyse(Run run) {
    Analysis analysis{.run = std::move(run)};
    analysis.summary = summarise(analysis.run);
    analysis.expected = judgeSpeed(analysis.run, analysis.summary);
    findings::diagnose(analysis);
    analysis.verdict = verdictOf(analysis);
    return analysis;
}

} // namespace stepscope
