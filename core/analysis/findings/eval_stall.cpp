#include "core/analysis/findings/fix_wording.h"

namespace stepscope::findings {
namespace {

constexpr const char* evaluationCaution =
    "Early stopping and the choice of the best checkpoint then have fewer points to go by.";

/// Trainer's logs give each evaluation's time, and the runtime includes them.
RuleResult reportedEvaluation(const Evidence& evidence, double total) {
    const double time = total / std::max<double>(1, static_cast<double>(evidence.summary.steps.count));
    const double share = std::min(1.0, evidence.shareOf(time));
    if (share < hintShare) {
        return NothingFound();
    }
    return Finding{.severity = severityOfShare(share),
                   .summary = fmt::format("Evaluation takes {:.0f}% of the run.", 100 * share),
                   .evidence = fmt::format("The log's eval_runtime values add up to {}, which is {} a step.",
                                           formatDuration(total), formatDuration(time)),
                   .fix = {.advice = howToEvaluateLess(evidence)},
                   .caution = evaluationCaution,
                   .edit = stepScaled(1 - share * (1 - 1.0 / stallIntervalGrowth))};
}

} // namespace

RuleResult evalStall(const Evidence& evidence) {
    const auto reported = evidence.run.factNumber(FactKey::ReportedEvalSeconds);
    return reported && evidence.mean > 0 ? reportedEvaluation(evidence, *reported)
                                         : recurringStall(evidence, SettingKey::EvalEvery, IdleCause::Eval,
                                                          "Evaluation", evaluationCaution);
}

} // namespace stepscope::findings
