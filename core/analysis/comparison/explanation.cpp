#include "core/analysis/comparison/gap.h"
#include "core/analysis/settings.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

const Finding* ignoredSetting(const Analysis& analysis) {
    const auto found = std::ranges::find(analysis.findings, "setting_not_applied", &Finding::id);
    return found != analysis.findings.end() ? &*found : nullptr;
}

std::string afterName(const Analysis& analysis, std::string sentence) {
    sentence.replace(0, 1, lowercase(sentence.substr(0, 1)));
    return "In " + analysis.run.info.name + ", " + sentence;
}

/// Empty unless the runs requested different settings but ran with the same ones.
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
    std::vector<std::string> sentences;
    if (!alike.empty()) {
        sentences.push_back("Both ran " + listed(alike) + ".");
    }
    for (const Analysis* analysis : {&baseline, &run}) {
        if (const Finding* finding = ignoredSetting(*analysis);
            finding != nullptr && (flagsDiffer || !alike.empty())) {
            sentences.push_back(
                afterName(*analysis, finding->summary) +
                (isMismatch(keyOf(SettingKey::Device), analysis->run.setting(SettingKey::Device))
                     ? " " + finding->fixText
                     : ""));
        }
    }
    return joined(sentences, " ");
}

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

std::string describeRest(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    const double share = comparison.unexplained / comparison.gap;
    if (share < 0.1) {
        return "";
    }
    std::string sentence =
        fmt::format("{} a step ({:.0f}% of the gap) is unexplained",
                    formatDuration(std::abs(comparison.unexplained)), 100 * std::min(share, 1.0));
    if (share > 0.5 && comparison.exposedPhaseDelta) {
        const Phase largest = std::ranges::max(allOf<Phase>(), {}, [&](Phase phase) {
            return (*comparison.exposedPhaseDelta)[phase] * comparison.gap;
        });
        sentence += fmt::format("; the {} phase changed most, by {}", lowercase(labelOf(largest)),
                                formatDurationChange((*comparison.exposedPhaseDelta)[largest]));
    }
    sentence += ".";
    const Analysis& slower = comparison.gap > 0 ? run : baseline;
    const Analysis& faster = comparison.gap > 0 ? baseline : run;
    for (const Finding& finding : slower.findings) {
        const auto inFaster = std::ranges::find(faster.findings, finding.id, &Finding::id);
        if (share > 0.5 && finding.severity != Severity::Hint &&
            (inFaster == faster.findings.end() || inFaster->severity == Severity::Hint)) {
            return sentence + " " + afterName(slower, finding.summary);
        }
    }
    return sentence;
}

std::string explainDifference(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    if (comparison.settingsChanged.empty() && phasesScaledAlike(baseline, run)) {
        return "No observed setting differs and all phases scaled alike, so the machine is the likely cause: "
               "other load, clocks or different hardware.";
    }
    std::vector<std::string> clauses;
    const bool tooSmall = comparison.unexplained / comparison.gap > 0.5;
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
                               describeRest(comparison, baseline, run)));
}

} // namespace

std::string explainGap(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    std::vector<std::string> sentences{whyAlike(baseline, run)};
    if (comparison.verdict != Verdict::NoClearDifference) {
        sentences.push_back(explainDifference(comparison, baseline, run));
    } else if (!comparison.settingsChanged.empty()) {
        sentences.push_back("They differ in " + describeChanges(comparison, baseline, run) + ".");
    }
    if (comparison.verdict == Verdict::NoClearDifference && comparison.speedupCi &&
        comparison.speedupCi->high > 1.25 * comparison.speedupCi->low) {
        sentences.emplace_back(
            "The steps are too few or too uneven to show a small difference; record more.");
    }
    std::erase(sentences, "");
    return joined(sentences, " ");
}

} // namespace stepscope
