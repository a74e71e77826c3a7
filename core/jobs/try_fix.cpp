#include "core/jobs/try_fix.h"

#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/jobs/finetune_job.h"
#include "core/run/steps.h"

#include <fmt/core.h>

namespace stepscope {
namespace {

void fixPrecision(FinetuneSpec& spec, const Run& run) {
    if (run.deviceKind() == "cpu") {
        spec.precision = contains(run.factText("cpu_fast_precisions"), "bf16") ? "bf16" : "fp32";
        return;
    }
    const std::string gpu = run.mainDevice() != nullptr ? run.mainDevice()->name : "";
    spec.precision = peakFlops(gpu, "fp16") && !peakFlops(gpu, "bf16") ? "fp16" : "bf16";
}

void fixPadding(FinetuneSpec& spec, const Run& /*run*/) {
    spec.padding = "bucket";
}

void fixShapes(FinetuneSpec& spec, const Run& /*run*/) {
    spec.padding = "max";
}

void fixLoader(FinetuneSpec& spec, const Run& /*run*/) {
    spec.loaderWorkers = std::min(std::max<std::int64_t>(2, 2 * spec.loaderWorkers),
                                  finetuneOption("--loader-workers").maximum);
}

/// The step keeps its samples where accumulation can make up for the change.
void enlargeBatch(FinetuneSpec& spec, const Run& /*run*/) {
    spec.batch *= 2;
    spec.gradAccum /= spec.gradAccum % 2 == 0 ? 2 : 1;
}

void splitBatch(FinetuneSpec& spec, const Run& /*run*/) {
    if (spec.batch % 2 == 0) {
        spec.batch /= 2;
        spec.gradAccum *= 2;
    } else {
        spec.gradCheckpointing = true;
    }
}

void useEveryGpu(FinetuneSpec& spec, const Run& run) {
    if (run.deviceKind() == "cpu") {
        spec.device = "cuda";
    } else if (spec.engine != "libtorch" && !spec.device.starts_with("cuda:")) {
        spec.processes = static_cast<std::int64_t>(run.factNumber("accelerators_visible").value_or(1));
    }
}

std::int64_t rarer(std::int64_t interval, std::int64_t steps) {
    return std::min(10 * interval, steps);
}

/// A fix such as "Run with --padding longest." names the very change that its saving was predicted for.
bool applyNamedChange(FinetuneSpec& spec, std::string_view fix) {
    constexpr std::string_view opening = "Run with --";
    const std::vector<std::string_view> words = splitAt(fix.substr(0, fix.find('.')), ' ');
    if (!fix.starts_with(opening) || words.size() != 4) {
        return false;
    }
    setOption(spec, words[2], std::string(words[3]));
    return true;
}

std::string describeChange(const FinetuneSpec& before, const FinetuneSpec& after) {
    std::vector<std::string> changes;
    for (const FinetuneOption& option : finetuneOptions()) {
        const std::string value = optionText(after, option.flag);
        if (value == optionText(before, option.flag)) {
            continue;
        }
        if (std::holds_alternative<bool FinetuneSpec::*>(option.member)) {
            changes.push_back((value == "on" ? "" : "no ") + option.flag);
        } else {
            changes.push_back(value == "0" ? "the default " + option.flag : option.flag + " " + value);
        }
    }
    return joined(changes, " ");
}

/// Those of the run's second half, by when any damage has had time to show. A lost value counts as infinite.
std::vector<double> laterLosses(const Run& run) {
    const auto steps = firstRankSteps(run);
    std::vector<double> losses;
    if (std::ranges::any_of(steps, [](const Step& step) { return step.loss.has_value(); })) {
        for (const Step& step : steps.subspan(steps.size() / 2)) {
            losses.push_back(step.loss.value_or(HUGE_VAL));
        }
    }
    return losses;
}

/// Batches may differ between the runs, so the means may differ by what the first run's own scatter allows.
bool lossesAgree(const std::vector<double>& before, const std::vector<double>& after) {
    constexpr double negligibleShare = 0.05;
    const double mean = meanOf(before);
    double squares = 0;
    for (const double loss : before) {
        squares += (loss - mean) * (loss - mean);
    }
    const auto count = static_cast<double>(before.size());
    const double chance = 2 * std::sqrt(2 * squares / (count - 1) / count);
    return std::abs(meanOf(after) - mean) <= std::max(negligibleShare * mean, chance);
}

} // namespace

std::optional<ProposedFix> proposeFix(const Run& run, const Finding& finding) {
    using Fix = void (*)(FinetuneSpec&, const Run&);
    static const std::map<std::string, Fix> fixes{
        {"slow_precision", fixPrecision},
        {"padding_waste", fixPadding},
        {"recompilation", fixShapes},
        {"input_bound", fixLoader},
        {"launch_bound", enlargeBatch},
        {"memory_pressure", splitBatch},
        {"idle_accelerator", useEveryGpu},
        {"grad_checkpointing", [](FinetuneSpec& spec, const Run&) { spec.gradCheckpointing = false; }},
        {"thread_oversubscription", [](FinetuneSpec& spec, const Run&) { spec.threads = 0; }},
        {"eval_stall",
         [](FinetuneSpec& spec, const Run&) { spec.evalEvery = rarer(spec.evalEvery, spec.steps); }},
        {"checkpoint_stall",
         [](FinetuneSpec& spec, const Run&) { spec.saveEvery = rarer(spec.saveEvery, spec.steps); }},
    };
    std::optional<FinetuneSpec> before = specOfRun(run);
    const auto fix = fixes.find(finding.id);
    if (!before || fix == fixes.end()) {
        return std::nullopt;
    }
    before->saveTo.clear();
    FinetuneSpec after = *before;
    if (!applyNamedChange(after, finding.fix)) {
        fix->second(after, run);
    }
    return after == *before ? std::nullopt
                            : std::optional(ProposedFix{after, describeChange(*before, after)});
}

FixResult judgeFix(const Analysis& before, const Finding& finding, const Analysis& after) {
    FixResult result{.predictedSaving = finding.savingPerStep};
    const Comparison comparison = compare(before, after);
    if (!comparison.speedup || !before.summary.steps.mean) {
        result.summary = "The run with the fix has no steps. " + after.run.info.statusMessage;
        return result;
    }
    const double saving = *before.summary.steps.mean * (1 - 1 / *comparison.speedup);
    result.measuredSaving = saving;
    result.summary =
        fmt::format("Predicted saving: {} to {} a step. Measured: {}{}.",
                    formatDuration(finding.savingPerStep.low), formatDuration(finding.savingPerStep.high),
                    saving < 0 ? "a loss of " : "", formatDuration(std::abs(saving)));
    const std::vector<double> first = laterLosses(before.run);
    const std::vector<double> rerun = laterLosses(after.run);
    if (std::min(first.size(), rerun.size()) >= 2 && std::isfinite(meanOf(first))) {
        result.lossTracks = lossesAgree(first, rerun);
        result.summary += fmt::format(
            " The loss {}: {:.3f} against {:.3f} over the second half of the steps.",
            *result.lossTracks ? "still tracks" : "no longer tracks", meanOf(rerun), meanOf(first));
    }
    return result;
}

} // namespace stepscope
