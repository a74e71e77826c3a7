#include "core/analysis/findings/code_evidence.h"

namespace stepscope::findings {
namespace {

bool canFuse(const Evidence& evidence) {
    const std::string optimizer = evidence.run.observedText(SettingKey::Optimizer);
    if (optimizer == "Adam" || optimizer == "AdamW") {
        return evidence.onGpu || evidence.hasVersion("torch", 2, 4);
    }
    return (optimizer == "SGD" || (optimizer == "Adagrad" && evidence.onCpu)) &&
           evidence.hasVersion("torch", 2, 4);
}

} // namespace

RuleResult slowOptimizer(const Evidence& evidence) {
    if (evidence.code.operators.empty()) {
        return needsOperators();
    }
    PlaceTotals all;
    double calls = 0;
    double onLists = 0;
    double onTensors = 0;
    bool isFused = false;
    forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& place, const CostTime& time) {
        if (cost.phase == Phase::Optimizer) {
            all.add(place, time.total());
            calls += cost.callerCalls;
            isFused = isFused || containsAny(cost.caller, {"_fused_", "Compiled"});
            (contains(cost.caller, "_foreach_") ? onLists : onTensors) +=
                cost.caller.starts_with("aten::") ? time.total() : 0;
        }
    });
    const bool isLoop = onTensors > onLists;
    const double time = all.total();
    const auto table = findDenseTable(evidence);
    // Plain SGD is one pass over the weights already, and a list has no fast path on a CPU.
    const bool hasRemedy = canFuse(evidence) ? evidence.run.observedText(SettingKey::Optimizer) != "SGD" ||
                                                   (isLoop && evidence.onGpu)
                                             : isLoop && evidence.onGpu;
    if (isFused || !hasRemedy || evidence.shareOf(time) < 1.5 * warningShare ||
        onLists + onTensors < time / 5 || time < 1e-3) {
        return NothingFound();
    }
    // These are PyTorch's defaults, and the usual cost of a small batch.
    const bool isUsual = (evidence.onCpu || !isLoop) && evidence.shareOf(time) < criticalShare;
    const bool isOneTable = table && table->optimizer > time / 2;
    return Finding{
        .severity = isUsual || isOneTable ? Severity::Hint : Severity::Warning,
        .summary = fmt::format("The optimizer {}, and takes {:.0f}% of each step.",
                               isLoop ? "updates one tensor at a time" : "is not fused",
                               100 * evidence.shareOf(time)),
        .evidence = fmt::format("It calls {} operators a step, which pass over the weights and their state "
                                "several times. That takes {} of {}.",
                                formatCount(std::llround(calls)), formatDuration(time),
                                formatDuration(evidence.mean)),
        .fix = canFuse(evidence) ? Fix{{{SettingKey::FusedOptimizer, true}}, Risk::Numerics}
                                 : Fix{.risk = Risk::Numerics,
                                       .advice = "Create the optimizer with foreach=True, write its loop "
                                                 "with torch._foreach_ operators, or compile its step."},
        .edit = orElse(changes::fusedOptimizer, atMost(phaseScaled(Phase::Optimizer, 0))),
        .where = all.longest(),
        .focus = evidence.focusOn(Phase::Optimizer)};
}

} // namespace stepscope::findings
