#include "core/analysis/comparison.h"

#include "core/analysis/comparison/gap.h"
#include "core/analysis/comparison/obstacle.h"
#include "core/analysis/comparison/speedup.h"
#include "core/analysis/settings.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

Basis chooseBasis(const Analysis& baseline, const Analysis& run) {
    if (baseline.summary.tokensPerStep > 0 && run.summary.tokensPerStep > 0) {
        return Basis::Token;
    }
    const Summary& before = baseline.summary;
    const Summary& after = run.summary;
    // Derived samples rest on guesses, so they are used only where a step's work is known to differ.
    const bool counted = !before.samplesAreDerived && !after.samplesAreDerived;
    const bool batchesDiffer = observedDiffer(keyOf(SettingKey::BatchSize), baseline.run, run.run);
    return before.samplesPerStep > 0 && after.samplesPerStep > 0 && (counted || batchesDiffer) ? Basis::Sample
                                                                                               : Basis::Step;
}

double workPerStep(const Analysis& analysis, Basis basis) {
    return basis == Basis::Step
               ? 1
               : (basis == Basis::Token ? analysis.summary.tokensPerStep : analysis.summary.samplesPerStep)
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

/// "b is 1.25x faster than a per sample."
std::string describeSpeeds(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const std::string& other = baseline.run.info.name;
    const double scale = workPerStep(baseline, comparison.basis) / workPerStep(run, comparison.basis);
    const bool equalWork = std::abs(scale - 1) * run.summary.steps.mean.value_or(0) <
                           0.02 * baseline.summary.steps.mean.value_or(0);
    const std::string basis =
        comparison.basis == Basis::Step || equalWork ? "" : " per " + std::string(labelOf(comparison.basis));
    return comparison.verdict == Verdict::NoClearDifference
               ? fmt::format("{} and {} show no clear difference in speed{} ({}).", comparison.name, other,
                             basis, formatSpeedup(comparison.speedupCi.value_or(Range{1, 1})))
               : fmt::format("{} is {} than {}{}.", comparison.name,
                             formatSpeedup(comparison.speedup.value_or(1)), other, basis);
}

void addDeltas(Comparison& comparison, const Summary& before, const Summary& after) {
    if (before.phases && after.phases) {
        comparison.phaseDelta = differenceOf(*after.phases, *before.phases);
        for (const Phase phase : allOf<Phase>()) {
            if (!(before.measures(phase) && after.measures(phase)) && (*comparison.phaseDelta)[phase] != 0) {
                comparison.unmatchedPhases.push_back(phase);
            }
        }
    }
    if (before.exposedPhases && after.exposedPhases) {
        comparison.exposedPhaseDelta = differenceOf(*after.exposedPhases, *before.exposedPhases);
    }
    if (!before.kernels.empty() && !after.kernels.empty() &&
        before.kernelsAreOperators == after.kernelsAreOperators &&
        (before.capturedSteps > 0) == (after.capturedSteps > 0)) {
        comparison.categoryDelta = differenceOf(after.categoryTimePerStep, before.categoryTimePerStep);
    }
}

void addSpeedup(Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const CostEstimate baselineCost = costOf(baseline, comparison.basis);
    const CostEstimate runCost = costOf(run, comparison.basis);
    const Range interval = speedupInterval(baselineCost, runCost);
    comparison.speedup = baselineCost.cost / runCost.cost;
    comparison.speedupCi = interval;
    comparison.verdict = verdictOfInterval(interval);
}

CostEstimate phaseCostOf(const StepList& steps, Phase phase) {
    std::vector<double> seconds;
    for (const Step* step : steps) {
        seconds.push_back(toSeconds(step->exposed()[phase]));
    }
    return meanOf(seconds) > 0 ? estimateCost(seconds, std::vector<double>(seconds.size(), 1))
                               : CostEstimate();
}

/// A phase's own steps can pin it down where another phase's noise hides the total. With so many phases to
/// try, one must pass a stricter test than the total, and must have changed apart from the rest of the step.
std::vector<Phase> clearlyChangedPhases(const Comparison& comparison, const Analysis& baseline,
                                        const Analysis& run) {
    std::vector<Phase> changed;
    if (!comparison.exposedPhaseDelta || !comparison.unmatchedPhases.empty()) {
        return changed;
    }
    const PhaseSeconds& delta = *comparison.exposedPhaseDelta;
    const double stepBefore = baseline.summary.steps.mean.value_or(0);
    const double stepAfter = run.summary.steps.mean.value_or(0);
    const StepList stepsBefore = headlineSteps(firstRankSteps(baseline.run));
    const StepList stepsAfter = headlineSteps(firstRankSteps(run.run));
    for (const Phase phase : allOf<Phase>()) {
        if (std::abs(delta[phase]) < 0.02 * std::min(stepBefore, stepAfter)) {
            continue;
        }
        const CostEstimate before = phaseCostOf(stepsBefore, phase);
        const CostEstimate after = phaseCostOf(stepsAfter, phase);
        const auto [lesser, greater] = std::minmax({before.cost / stepBefore, after.cost / stepAfter});
        if (greater > 1.2 * lesser && std::abs(delta[phase]) > 1.5 * marginOfDifference(before, after)) {
            changed.push_back(phase);
        }
    }
    std::ranges::stable_sort(changed, std::greater<>(), [&](Phase phase) { return std::abs(delta[phase]); });
    return changed;
}

} // namespace

Comparison compare(const Analysis& baseline, const Analysis& run) {
    Comparison comparison{.name = run.run.info.name, .basis = chooseBasis(baseline, run)};
    comparison.settingsChanged = orderedSettingKeys({&baseline.run, &run.run});
    std::erase_if(comparison.settingsChanged,
                  [&](const std::string& key) { return !observedDiffer(key, baseline.run, run.run); });
    addDeltas(comparison, baseline.summary, run.summary);
    const bool timed = baseline.summary.steps.mean > 0 && run.summary.steps.mean > 0;
    if (timed) {
        addSpeedup(comparison, baseline, run);
    }
    const auto obstacle = findObstacle(comparison, baseline, run);
    comparison.obstacle = obstacle ? std::optional(obstacle->kind) : std::nullopt;
    if (timed) {
        splitGap(comparison, baseline, run,
                 workPerStep(baseline, comparison.basis) / workPerStep(run, comparison.basis));
    }
    if (obstacle) {
        comparison.headline = obstacle->reason;
        comparison.explanation = sentences(
            {obstacle->detail, timed ? "As measured, " + describeSpeeds(comparison, baseline, run) : "",
             whyAlike(baseline, run)});
        return comparison;
    }
    if (comparison.verdict == Verdict::NoClearDifference) {
        comparison.changedPhases = clearlyChangedPhases(comparison, baseline, run);
    } else {
        comparison.code = changedCode(baseline, run);
    }
    comparison.headline = describeSpeeds(comparison, baseline, run);
    comparison.explanation = explainGap(comparison, baseline, run);
    return comparison;
}

Verdict verdictOfInterval(Range speedup) {
    if (speedup.low > 1) {
        return Verdict::Faster;
    }
    return speedup.high < 1 ? Verdict::Slower : Verdict::NoClearDifference;
}

std::string formatSpeedup(double speedup) {
    return speedup >= 1 ? formatNumber(speedup) + "x faster" : formatNumber(1 / speedup) + "x slower";
}

std::string formatSpeedup(Range interval) {
    switch (verdictOfInterval(interval)) {
    case Verdict::Faster: return formatNumber(interval.low) + "x to " + formatSpeedup(interval.high);
    case Verdict::Slower: return formatNumber(1 / interval.high) + "x to " + formatSpeedup(interval.low);
    default: return formatSpeedup(interval.low) + " to " + formatSpeedup(interval.high);
    }
}

std::string shortVerdict(const Comparison& comparison) {
    if (comparison.obstacle) {
        return "not comparable: " + std::string(labelOf(*comparison.obstacle));
    }
    return comparison.verdict == Verdict::NoClearDifference ? lowercase(labelOf(comparison.verdict))
                                                            : formatSpeedup(comparison.speedup.value_or(1));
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
