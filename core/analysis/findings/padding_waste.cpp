#include "core/analysis/findings/fix_wording.h"

#include <algorithm>
#include <cmath>

namespace stepscope::findings {

RuleResult paddingWaste(const Evidence& evidence) {
    const StepList counted =
        stepsWhere(evidence.all, [](const Step& step) { return step.tokens && step.paddedTokens > 0; });
    const auto real = meanOver(counted, &Step::tokens);
    const auto padded = meanOver(counted, &Step::paddedTokens);
    if (!real || !padded) {
        return evidence.watched() ? NotMeasured{"No real tokens were counted.",
                                                "Record a run on a CPU or a GPU that "
                                                "passes token ids and an attention mask to the model."}
                                  : needsRecording("real and padded tokens");
    }
    const double waste = 1 - *real / *padded;
    if (waste < warningShare) {
        return NothingFound();
    }
    const double length = evidence.run.observedNumber(SettingKey::PaddedLength).value_or(0);
    const double longest = evidence.run.factNumber(FactKey::LongestSequenceMean).value_or(0);
    const double beyondLongest = length > 0 && longest > 0 ? std::max(0.0, 1 - longest / length) : waste / 2;
    const bool paddedPerBatch = longest > 0 && beyondLongest < 0.05;

    const double compute = evidence.computeTime() * evidence.deviceLeverage();
    std::string details =
        fmt::format("A step has {} real tokens among {}.", formatNumber(*real), formatNumber(*padded));
    if (length > 0 && longest > 0) {
        details += fmt::format(" Batches are padded to {:.0f} tokens, and their longest row has {:.0f}.",
                               length, longest);
    }
    const bool regroups = needsFixedShapes(evidence.run) || paddedPerBatch;
    const Fix fix{{{SettingKey::Padding, std::string(regroups ? "bucket" : "longest")}},
                  regroups ? Risk::DataOrder : Risk::None};
    return Finding{
        .severity = waste < 1.0 / 3 ? Severity::Hint : severityOfShare(evidence.shareOf(compute * waste)),
        .summary = fmt::format("{:.0f}% of the tokens are padding.", 100 * waste),
        .evidence = details,
        .fix = fix,
        .caution = regroups ? "Grouping by length changes the order of the data." : "",
        .edit = orElse(editOf(fix.changes), atMost(computeScaled(1 - waste))),
        .focus = {.view = Focus::View::Settings, .setting = std::string(keyOf(SettingKey::PaddedLength))}};
}

} // namespace stepscope::findings
