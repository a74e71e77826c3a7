#include "core/analysis/comparison/gap.h"
#include "core/analysis/comparison/obstacle.h"
#include "core/analysis/settings.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

std::string describePart(const GapPart& part, const Comparison& comparison) {
    if (!part.factor) {
        return part.text;
    }
    const double share = part.seconds / comparison.gap;
    const double factor = std::max(*part.factor, 1 / *part.factor);
    return share < 0 ? fmt::format("{} works the other way by {}x", part.text, formatNumber(factor))
                     : fmt::format("{} accounts for {:.0f}% of the gap ({}x)", part.text,
                                   100 * std::min(share, 1.0), formatNumber(factor));
}

/// Empty where the two runs' kernels are not of one kind.
std::string describeKernels(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    if (!comparison.categoryDelta || (comparison.basis != Basis::Step &&
                                      std::abs(comparison.gap - (run.summary.steps.mean.value_or(0) -
                                                                 baseline.summary.steps.mean.value_or(0))) >
                                          0.05 * std::abs(comparison.gap))) {
        return "";
    }
    const EnumArray<KernelCategory, double>& delta = *comparison.categoryDelta;
    if (std::abs(delta.sum()) < 0.05 * baseline.summary.categoryTimePerStep.sum()) {
        return run.summary.kernelsAreOperators ? "" : "kernel time is unchanged";
    }
    const KernelCategory largest =
        std::ranges::max(allOf<KernelCategory>(), {},
                         [&](KernelCategory category) { return delta[category] * comparison.gap; });
    if (delta[largest] / comparison.gap < 0.25) {
        return "";
    }
    return fmt::format("{} time went from {} a step to {}", lowercase(labelOf(largest)),
                       formatDuration(baseline.summary.categoryTimePerStep[largest]),
                       formatDuration(run.summary.categoryTimePerStep[largest]));
}

std::string describeChanges(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    std::vector<std::string> changes;
    changes.reserve(comparison.settingsChanged.size());
    for (const std::string& key : comparison.settingsChanged) {
        changes.push_back(describeChange(key, baseline.run, run.run));
    }
    return listed(changes);
}

/// Empty unless a measurement shows that the machines differ.
std::string describeMachines(const Comparison& comparison, const Run& baseline, const Run& run) {
    const FactName probe(FactKey::MatmulFlops, run.observedText(SettingKey::Precision));
    const double before = baseline.factNumber(probe).value_or(0);
    const double after = run.factNumber(probe).value_or(0);
    if (before > 0 && after > 0 &&
        std::log(after / before) / std::log(comparison.speedup.value_or(2)) > 0.5) {
        return fmt::format("A test matrix multiply also ran {} in {}, which points to the machine.",
                           formatSpeedup(after / before), run.info.name);
    }
    std::vector<std::string> changes;
    for (const auto& [noun, fact] : {std::pair{"processor", FactName(FactKey::CpuName)},
                                     {"usable cores", FactName(FactKey::UsableCores)},
                                     {"PyTorch version", FactName(FactKey::Version, "torch")}}) {
        if (baseline.hasFact(fact) && run.hasFact(fact) && baseline.factText(fact) != run.factText(fact)) {
            changes.push_back(
                fmt::format("{} ({} to {})", noun, baseline.factText(fact), run.factText(fact)));
        }
    }
    return changes.empty() ? "" : "The machines differ in " + listed(changes) + ".";
}

/// What else was measured that could be behind a gap which the settings leave open.
std::string otherEvidence(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const Analysis& slower = comparison.gap > 0 ? run : baseline;
    const Analysis& faster = comparison.gap > 0 ? baseline : run;
    for (const Finding& finding : slower.findings) {
        const Finding* inFaster = findingWithId(faster, finding.id);
        const double atMost = finding.savingPerStep.high / slower.summary.steps.mean.value_or(1);
        const double speedup = comparison.speedup.value_or(1);
        const bool isLargeEnough = atMost >= (1 - std::min(speedup, 1 / speedup)) / 2;
        if (finding.severity != Severity::Hint && isLargeEnough &&
            (inFaster == nullptr || inFaster->severity == Severity::Hint)) {
            return inRun(slower, finding.summary);
        }
    }
    const double more = flopsPerStepOf(slower).value_or(0);
    const double less = flopsPerStepOf(faster).value_or(0);
    if (comparison.settingsChanged.empty() && less > 0 && more > 1.1 * less) {
        return fmt::format("{} does more arithmetic: {} a step against {}.", slower.run.info.name,
                           formatFlops(more), formatFlops(less));
    }
    return describeMachines(comparison, baseline.run, run.run);
}

std::string describeRest(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const double share = comparison.unexplained / comparison.gap;
    if (share < 0.1) {
        return "";
    }
    std::string sentence =
        fmt::format("{} a step ({:.0f}% of the gap) is unexplained",
                    formatDuration(std::abs(comparison.unexplained)), 100 * std::min(share, 1.0));
    if (share > 0.5 && comparison.exposedPhaseDelta && comparison.unmatchedPhases.empty()) {
        const Phase largest = std::ranges::max(allOf<Phase>(), {}, [&](Phase phase) {
            return (*comparison.exposedPhaseDelta)[phase] * comparison.gap;
        });
        sentence += fmt::format("; the {} phase changed most, by {}", lowercase(labelOf(largest)),
                                formatDurationChange((*comparison.exposedPhaseDelta)[largest]));
    }
    sentence += ".";
    return share > 0.5 ? sentences({sentence, otherEvidence(comparison, baseline, run)}) : sentence;
}

/// Empty unless a few lines or modules hold much of the difference, and are not just swapped for others.
std::string describeChangedCode(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const double delta = run.summary.steps.mean.value_or(0) - baseline.summary.steps.mean.value_or(0);
    std::vector<std::string> clauses;
    for (const std::vector<CodeChange>* changes : {&comparison.code.lines, &comparison.code.modules}) {
        double net = 0;
        for (const CodeChange& change : *changes) {
            net += change.after - change.before;
        }
        const auto largest = std::ranges::find_if(
            *changes, [&](const CodeChange& change) { return (change.after - change.before) * delta > 0; });
        if (delta * comparison.gap <= 0 || net / delta < 0.4 || largest == changes->end()) {
            continue;
        }
        const std::string name = largest->place.line.file.empty()
                                     ? "the module `" + largest->place.module + "`"
                                     : describePlace(largest->place);
        clauses.push_back(largest->before > 0 && largest->after > 0
                              ? fmt::format("{} went from {} a step to {}", name,
                                            formatDuration(largest->before), formatDuration(largest->after))
                              : fmt::format("{} takes {} a step, and only {} runs it", name,
                                            formatDuration(largest->before + largest->after),
                                            (largest->before > 0 ? baseline : run).run.info.name));
    }
    return clauses.empty() ? "" : "In the code, " + joined(clauses, "; ") + ".";
}

std::string explainDifference(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const bool tooSmall = comparison.unexplained / comparison.gap > 0.5;
    const std::string code = describeChangedCode(comparison, baseline, run);
    if (tooSmall && !code.empty()) {
        return sentences(
            {code, comparison.settingsChanged.empty()
                       ? "No observed setting differs."
                       : "They also differ in " + describeChanges(comparison, baseline, run) + "."});
    }
    if (comparison.settingsChanged.empty() && phasesScaledAlike(baseline, run)) {
        const std::string evidence = otherEvidence(comparison, baseline, run);
        return "No observed setting differs, and all phases changed alike. " +
               (evidence.empty() ? "Nothing that was measured says why; repeat both runs to see whether the "
                                   "gap lasts."
                                 : evidence);
    }
    std::vector<std::string> clauses;
    for (const GapPart& part : comparison.parts) {
        if (!tooSmall && clauses.size() < 4 &&
            std::abs(part.seconds) >= (part.factor ? 0.03 : 0.1) * std::abs(comparison.gap)) {
            clauses.push_back(describePart(part, comparison));
        }
    }
    if (tooSmall) {
        clauses.push_back(comparison.settingsChanged.empty()
                              ? "no setting that both runs show differs"
                              : "the change in " + describeChanges(comparison, baseline, run) +
                                    " is too small a cause for this gap");
    }
    if (const std::string kernels = describeKernels(comparison, baseline, run); !kernels.empty()) {
        clauses.push_back(kernels);
    }
    return std::string(trimmed((clauses.empty() ? "" : capitalised(joined(clauses, "; ")) + ". ") +
                               sentences({describeRest(comparison, baseline, run),
                                          comparison.settingsChanged.empty() ? code : ""})));
}

std::string explainLikeness(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    std::vector<std::string> moves;
    for (const Phase phase : comparison.changedPhases) {
        const double before = baseline.summary.exposedPhases.value_or(PhaseSeconds())[phase];
        const double after = run.summary.exposedPhases.value_or(PhaseSeconds())[phase];
        moves.push_back(fmt::format(
            "{} clearly {}, from {} a step to {}",
            phase == Phase::Other ? "work between phases" : "the " + lowercase(labelOf(phase)) + " phase",
            after < before ? "fell" : "rose", formatDuration(before), formatDuration(after)));
    }
    const Range interval = comparison.speedupCi.value_or(Range{1, 1});
    return sentences({moves.empty() ? "" : "But " + joined(moves, "; ") + ".",
                      comparison.settingsChanged.empty()
                          ? ""
                          : "They differ in " + describeChanges(comparison, baseline, run) + ".",
                      interval.high > 1.25 * interval.low
                          ? "The steps are too few or too uneven to show a small difference in the total; "
                            "record more."
                          : ""});
}

} // namespace

std::string whyAlike(const Analysis& baseline, const Analysis& run) {
    std::vector<std::string> alike;
    for (const auto& [key, setting] : run.run.settings) {
        const auto other = baseline.run.settings.find(key);
        const bool bothObserved =
            other != baseline.run.settings.end() && other->second.observed && setting.observed;
        if (bothObserved && other->second.requested != setting.requested &&
            !observedDiffer(key, baseline.run, run.run) &&
            (isMismatch(key, setting) || isMismatch(key, other->second))) {
            alike.push_back(key == keyOf(SettingKey::Device)
                                ? "on the same device, " + observedText(run.run, key)
                                : "with " + settingNoun(key) + " " + observedText(run.run, key));
        }
    }
    const bool flagsDiffer =
        baseline.run.factText(FactKey::UnreadFlags) != run.run.factText(FactKey::UnreadFlags);
    std::vector<std::string> said;
    if (!alike.empty()) {
        said.push_back("Both ran " + listed(alike) + ".");
    }
    for (const Analysis* analysis : {&baseline, &run}) {
        if (const Finding* finding = findingWithId(*analysis, "setting_not_applied");
            finding != nullptr && (flagsDiffer || !alike.empty())) {
            said.push_back(inRun(*analysis, finding->summary) +
                           (isMismatch(keyOf(SettingKey::Device), analysis->run.setting(SettingKey::Device))
                                ? " " + finding->fixText
                                : ""));
        }
    }
    return sentences(said);
}

std::string explainGap(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    std::vector<std::string> said;
    for (const Analysis* analysis : {&baseline, &run}) {
        const std::string divergence = describeDivergence(analysis->run);
        said.push_back(divergence.empty() ? "" : inRun(*analysis, divergence));
    }
    said.push_back(whyAlike(baseline, run));
    said.push_back(comparison.verdict == Verdict::NoClearDifference
                       ? explainLikeness(comparison, baseline, run)
                       : explainDifference(comparison, baseline, run));
    for (const Analysis* analysis : {&baseline, &run}) {
        const Finding* load = findingWithId(*analysis, "busy_machine");
        if (load != nullptr && load->severity != Severity::Hint) {
            said.push_back(fmt::format("The machine was busy during {}, which is too little for this gap but "
                                       "makes the ratio rough.",
                                       analysis->run.info.name));
        }
    }
    return sentences(said);
}

} // namespace stepscope
