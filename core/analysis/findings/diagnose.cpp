#include "core/analysis/findings/diagnose.h"

#include "core/analysis/findings/fix_wording.h"
#include "core/analysis/findings/rule.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

struct Rule {
    std::string_view id;
    RuleResult (*judge)(const Evidence&);
    std::vector<std::string_view> symptoms; ///< The findings that this one explains when it is a warning.
};

/// A cause must be listed before its symptoms, because demoteSymptoms goes through them once, in order.
const std::vector<Rule>& rules() {
    static const std::vector<Rule> all{
        {"setting_not_applied", settingNotApplied},
        {"debug_mode", debugMode, {"launch_bound", "host_sync"}},
        {"recompilation", recompilation, {"slowdown_over_time", "launch_bound", "padding_waste"}},
        {"memory_pressure", memoryPressure, {"slowdown_over_time", "launch_bound"}},
        {"throttling", throttling, {"slowdown_over_time", "straggler_rank"}},
        {"thread_oversubscription",
         threadOversubscription,
         {"launch_bound", "straggler_rank", "communication_bound"}},
        {"busy_machine", busyMachine, {"launch_bound", "slowdown_over_time", "communication_bound"}},
        {"checkpoint_stall", checkpointStall},
        {"eval_stall", evalStall},
        {"straggler_rank", stragglerRank, {"communication_bound", "input_bound", "housekeeping"}},
        {"slowdown_over_time", slowdownOverTime, {"housekeeping"}},
        {"idle_accelerator", idleAccelerator},
        {"slow_precision", slowPrecision},
        {"input_bound", inputBound},
        {"padding_waste", paddingWaste},
        {"grad_checkpointing", gradCheckpointing},
        {"communication_bound", communicationBound},
        {"housekeeping", housekeeping, {"host_sync"}},
        {"host_sync", hostSync},
        {"launch_bound", launchBound},
    };
    return all;
}

double middleOf(const Range& range) {
    return (range.low + range.high) / 2;
}

void demoteSymptoms(std::vector<Finding>& findings, const Run& run) {
    const auto isUnapplied = [&](const Change& change) { return wasNotApplied(run, change.key); };
    for (Finding& cause : findings) {
        const bool isSetting = cause.id == "setting_not_applied";
        const auto& symptoms = std::ranges::find(rules(), cause.id, &Rule::id)->symptoms;
        for (Finding& symptom : findings) {
            // A setting that did not apply explains the findings whose fix is to apply it.
            const bool explains =
                isSetting ? &symptom != &cause && std::ranges::any_of(symptom.fix.changes, isUnapplied)
                          : std::ranges::count(symptoms, symptom.id) > 0;
            // A cause too small for a symptom does not explain it.
            const bool largeEnough =
                isSetting || cause.savingPerStep.high >= 0.5 * middleOf(symptom.savingPerStep);
            if (cause.severity == Severity::Hint || !explains || !largeEnough ||
                !symptom.explainedBy.empty()) {
                continue;
            }
            symptom.severity = Severity::Hint;
            symptom.explainedBy = cause.id;
            if (isSetting && middleOf(symptom.savingPerStep) > middleOf(cause.savingPerStep)) {
                cause.savingPerStep = symptom.savingPerStep;
            }
        }
    }
}

} // namespace

void diagnose(Analysis& analysis) {
    const Evidence evidence(analysis.run, analysis.summary, analysis.expected);
    for (const Rule& rule : rules()) {
        RuleResult outcome = rule.judge(evidence);
        if (auto* finding = std::get_if<Finding>(&outcome)) {
            finding->id = rule.id;
            finding->fixText = describeFix(finding->fix, evidence);
            finding->savingPerStep.high =
                std::clamp(finding->savingPerStep.high, 0.0, std::max(evidence.mean, 0.0));
            finding->savingPerStep.low =
                std::clamp(finding->savingPerStep.low, 0.0, finding->savingPerStep.high);
            analysis.findings.push_back(std::move(*finding));
        } else if (auto* missing = std::get_if<NotMeasured>(&outcome)) {
            analysis.abstentions.push_back(
                {std::string(rule.id), std::move(missing->reason), std::move(missing->remedy)});
        }
    }
    demoteSymptoms(analysis.findings, analysis.run);
    const double planned = analysis.run.factNumber(FactKey::PlannedSteps).value_or(0);
    for (Finding& finding : analysis.findings) {
        if (planned > 0 && finding.savingPerStep.high > 0) {
            finding.savingHours = Range{finding.savingPerStep.low * planned / 3600,
                                        finding.savingPerStep.high * planned / 3600};
        }
    }
    std::ranges::stable_sort(analysis.findings, {}, [](const Finding& finding) {
        return std::tuple(finding.id != "setting_not_applied", finding.severity == Severity::Hint,
                          -middleOf(finding.savingPerStep));
    });
}

} // namespace stepscope::findings
