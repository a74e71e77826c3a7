#include "core/analysis/findings/rule.h"

#include <algorithm>
#include <cmath>

namespace stepscope::findings {

RuleResult paddingWaste(const Evidence& evidence) {
    const StepList counted = stepsWhere(
        firstRankSteps(evidence.run), [](const Step& step) { return step.tokens && step.paddedTokens > 0; });
    const auto real = meanOver(counted, &Step::tokens);
    const auto padded = meanOver(counted, &Step::paddedTokens);
    if (!real || !padded) {
        return evidence.watched()
                   ? NotMeasured{"No real tokens were counted. Record a run on a CPU or a GPU that "
                                 "passes token ids and an attention mask to the model."}
                   : needsRecording("real and padded tokens");
    }
    const double waste = 1 - *real / *padded;
    if (waste < warningShare) {
        return NothingFound();
    }
    const double length = evidence.run.observedNumber("padded_length").value_or(0);
    const double longest = evidence.run.factNumber("longest_sequence_mean").value_or(0);
    const double beyondLongest = length > 0 && longest > 0 ? std::max(0.0, 1 - longest / length) : waste / 2;
    const bool paddedPerBatch = longest > 0 && beyondLongest < 0.05;
    const bool needsFixedShapes = evidence.run.deviceKind() == "xla" || evidence.run.observedOn("compiled");
    const double compute = evidence.computeTime() * evidence.deviceLeverage();
    // Attention grows with the square of the length, so shorter rows can save more than their share.
    const Range saving{0.6 * compute * std::max(beyondLongest, waste / 2),
                       compute * (1 - std::pow(1 - waste, 1.3))};
    std::string details =
        fmt::format("A step has {} real tokens among {}.", formatNumber(*real), formatNumber(*padded));
    if (length > 0 && longest > 0) {
        details += fmt::format(" Batches are padded to {:.0f} tokens, and their longest row has {:.0f}.",
                               length, longest);
    }
    const std::string fix =
        needsFixedShapes
            ? "Pad to a few fixed lengths, such as multiples of 64, and batch rows of like length together."
        : paddedPerBatch
            ? evidence.pick(
                  {.trainer = evidence.hasVersion("transformers", 5, 2)
                                  ? "Batch rows of like length with "
                                    "TrainingArguments(train_sampling_strategy=\"group_by_length\")."
                                  : "Batch rows of like length with TrainingArguments(group_by_length=True).",
                   .builtIn = "Run with --padding bucket.",
                   .otherwise = "Batch rows of like length together, or pack several into one."})
            : evidence.pick({.builtIn = "Run with --padding longest.",
                             .otherwise = "Tokenize without padding=\"max_length\", and pad each batch to "
                                          "its longest row, as DataCollatorWithPadding does."});
    return Finding{
        .severity = waste < 1.0 / 3 ? Severity::Hint : severityOfShare(evidence.shareOf(compute * waste)),
        .summary = fmt::format("{:.0f}% of the tokens are padding.", 100 * waste),
        .evidence = details,
        .fix = fix,
        .caution =
            needsFixedShapes || paddedPerBatch ? "Grouping by length changes the order of the data." : "",
        .savingPerStep = saving,
        .focus = {.view = Focus::View::Settings, .setting = "padded_length"}};
}

} // namespace stepscope::findings
