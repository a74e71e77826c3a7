#include "core/analysis/comparison.h"

#include "core/analysis/comparison/gap.h"
#include "core/analysis/comparison/speedup.h"
#include "core/analysis/settings.h"
#include "core/base/statistics.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

/// A trace counts no samples, but its shapes can show the batch.
std::optional<double> samplesPerStep(const Analysis& analysis) {
    const Run& run = analysis.run;
    const auto batch = run.observedNumber(SettingKey::BatchSize);
    if (analysis.summary.samplesPerStep || !batch || run.steps.empty()) {
        return analysis.summary.samplesPerStep;
    }
    return *batch * run.observedNumber(SettingKey::GradAccum).value_or(1) *
           run.observedNumber(SettingKey::WorldSize).value_or(1);
}

Basis chooseBasis(const Analysis& baseline, const Analysis& run) {
    if (baseline.summary.tokensPerStep > 0 && run.summary.tokensPerStep > 0) {
        return Basis::Token;
    }
    const bool counted = baseline.summary.samplesPerStep > 0 && run.summary.samplesPerStep > 0;
    const bool batchesDiffer = samplesPerStep(baseline) > 0 && samplesPerStep(run) > 0 &&
                               observedDiffer(keyOf(SettingKey::BatchSize), baseline.run, run.run);
    return counted || batchesDiffer ? Basis::Sample : Basis::Step;
}

double workPerStep(const Analysis& analysis, Basis basis) {
    return basis == Basis::Step
               ? 1
               : (basis == Basis::Token ? analysis.summary.tokensPerStep : samplesPerStep(analysis))
                     .value_or(1);
}

/// The variance comes from the first rank's steps, whose work is scaled up to that of all ranks.
CostEstimate costOf(const Analysis& analysis, Basis basis) {
    const double perStep = workPerStep(analysis, basis);
    std::vector<double> seconds = analysis.summary.steps.headline;
    std::vector<double> work;
    for (const Step* step : headlineSteps(firstRankSteps(analysis.run))) {
        const auto own =
            basis == Basis::Token ? step->tokens : (basis == Basis::Sample ? step->samples : std::nullopt);
        work.push_back(own ? static_cast<double>(*own) : perStep / analysis.run.info.ranks);
    }
    if (seconds.empty()) {
        seconds = {analysis.summary.steps.mean.value_or(0)};
        work = {perStep};
    }
    const double own = meanOf(work);
    for (double& amount : work) {
        amount = own > 0 ? amount * perStep / own : perStep;
    }
    return estimateCost(seconds, work);
}

template <typename Enum>
EnumArray<Enum, double> differenceOf(EnumArray<Enum, double> later, const EnumArray<Enum, double>& first) {
    for (const Enum key : allOf<Enum>()) {
        later[key] -= first[key];
    }
    return later;
}

std::string headlineOf(const Comparison& comparison, const Analysis& baseline, double speedup,
                       Range interval) {
    const std::string& other = baseline.run.info.name;
    const bool equalWork =
        std::abs(comparison.gap - (comparison.phaseDelta ? comparison.phaseDelta->sum() : 0)) <
        0.02 * baseline.summary.steps.mean.value_or(0);
    const std::string basis =
        comparison.basis == Basis::Step || equalWork ? "" : " per " + std::string(labelOf(comparison.basis));
    switch (comparison.verdict) {
    case Verdict::Faster:
        return fmt::format("{} is {}x faster than {}{}.", comparison.name, formatNumber(speedup), other,
                           basis);
    case Verdict::Slower:
        return fmt::format("{} is {}x slower than {}{}.", comparison.name, formatNumber(1 / speedup), other,
                           basis);
    default:
        return fmt::format("{} and {} show no clear difference in speed{} ({:.2f}x to {:.2f}x).",
                           comparison.name, other, basis, interval.low, interval.high);
    }
}

std::optional<double> gpuShareOf(const Analysis& analysis) {
    return analysis.summary.gpu ? analysis.summary.gpu->busyShare : analysis.summary.sampledGpuShare;
}

/// Runs without step times can still be compared on what both have.
void describeWithoutSpeed(Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const bool baselineTimed = baseline.summary.steps.mean > 0;
    const bool neither = !baselineTimed && !(run.summary.steps.mean > 0);
    comparison.headline =
        neither ? fmt::format("Neither {} nor {} has step times, so their speed cannot be compared.",
                              comparison.name, baseline.run.info.name)
                : fmt::format("{} has no step times, so its speed cannot be compared with {}'s.",
                              baselineTimed ? comparison.name : baseline.run.info.name,
                              baselineTimed ? baseline.run.info.name : comparison.name);
    const auto before = gpuShareOf(baseline);
    const auto after = gpuShareOf(run);
    if (before && after) {
        comparison.explanation =
            fmt::format("The GPU is busy {} of the time in {}, and {} in {}.", formatPercent(*before),
                        baseline.run.info.name, formatPercent(*after), comparison.name);
    }
}

} // namespace

Comparison compare(const Analysis& baseline, const Analysis& run) {
    const Summary& before = baseline.summary;
    const Summary& after = run.summary;
    Comparison comparison{.name = run.run.info.name, .basis = chooseBasis(baseline, run)};
    comparison.settingsChanged = orderedSettingKeys({&baseline.run, &run.run});
    std::erase_if(comparison.settingsChanged,
                  [&](const std::string& key) { return !observedDiffer(key, baseline.run, run.run); });
    if (before.phases && after.phases) {
        comparison.phaseDelta = differenceOf(*after.phases, *before.phases);
    }
    if (before.exposedPhases && after.exposedPhases) {
        comparison.exposedPhaseDelta = differenceOf(*after.exposedPhases, *before.exposedPhases);
    }
    if (!before.kernels.empty() && !after.kernels.empty() &&
        before.kernelsAreOperators == after.kernelsAreOperators &&
        (before.capturedSteps > 0) == (after.capturedSteps > 0)) {
        comparison.categoryDelta = differenceOf(after.categoryTimePerStep, before.categoryTimePerStep);
    }
    if (!(before.steps.mean > 0 && after.steps.mean > 0)) {
        describeWithoutSpeed(comparison, baseline, run);
        return comparison;
    }
    const CostEstimate baselineCost = costOf(baseline, comparison.basis);
    const CostEstimate runCost = costOf(run, comparison.basis);
    const double speedup = baselineCost.cost / runCost.cost;
    const Range interval = speedupInterval(baselineCost, runCost);
    comparison.speedup = speedup;
    comparison.speedupCi = interval;
    comparison.verdict = interval.low > 1
                             ? Verdict::Faster
                             : (interval.high < 1 ? Verdict::Slower : Verdict::NoClearDifference);
    splitGap(comparison, baseline, run,
             workPerStep(baseline, comparison.basis) / workPerStep(run, comparison.basis));
    comparison.headline = headlineOf(comparison, baseline, speedup, interval);
    comparison.explanation = explainGap(comparison, baseline, run);
    return comparison;
}

const KernelRow& KernelMatch::any() const {
    return **std::ranges::find_if(rows, [](const KernelRow* row) { return row != nullptr; });
}

std::vector<KernelMatch> matchKernels(const std::vector<const Analysis*>& runs) {
    std::map<std::string_view, KernelMatch> byName;
    for (std::size_t index = 0; index < runs.size(); ++index) {
        for (const KernelRow& row : runs[index]->summary.kernels) {
            KernelMatch& match = byName[row.kernel.name];
            match.rows.resize(runs.size());
            match.rows[index] = &row;
        }
    }
    std::vector<KernelMatch> matches;
    matches.reserve(byName.size());
    for (auto& [name, match] : byName) {
        matches.push_back(std::move(match));
    }
    std::ranges::stable_sort(matches, std::greater<>(), [](const KernelMatch& match) {
        double maxTime = 0;
        for (const KernelRow* row : match.rows) {
            maxTime = std::max(maxTime, row != nullptr ? row->timePerStep : 0);
        }
        return maxTime;
    });
    return matches;
}

} // namespace stepscope
