#include "core/jobs/try_fix.h"

#include "core/base/error.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/jobs/finetune_job.h"
#include "core/run/steps.h"

#include <fmt/core.h>

namespace stepscope {
namespace {

/// Empty where the fine-tune has no option for a change, or refuses the result.
std::optional<FinetuneSpec> withChanges(FinetuneSpec spec, const std::vector<Change>& changes) {
    try {
        for (const auto& [key, value] : changes) {
            const auto* count = std::get_if<std::int64_t>(&value);
            setOption(spec, infoOf(key).flag, count != nullptr ? std::to_string(*count) : toText(value));
        }
        validate(spec);
        return spec;
    } catch (const UsageError&) {
        return std::nullopt;
    }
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
            changes.push_back(option.flag + " " + value);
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
    std::optional<FinetuneSpec> before = specOfRun(run);
    if (!before) {
        return std::nullopt;
    }
    before->saveTo.clear();
    const auto after = withChanges(*before, finding.fix.changes);
    return after && after != before ? std::optional(ProposedFix{*after, describeChange(*before, *after)})
                                    : std::nullopt;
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

std::string describeTriedFix(const Analysis& before, const Analysis& after) {
    const auto spec = specOfRun(after.run);
    for (const Finding& finding : before.findings) {
        const auto fix = proposeFix(before.run, finding);
        if (fix && fix->spec == spec && after.run.info.status != RunStatus::Running) {
            return judgeFix(before, finding, after).summary;
        }
    }
    return {};
}

} // namespace stepscope
