#include "core/analysis/findings/code_evidence.h"
#include "core/trace/operator_inputs.h"

namespace stepscope::findings {

RuleResult unfusedAttention(const Evidence& evidence) {
    if (evidence.code.operators.empty()) {
        return needsOperators();
    }
    const changes::AttentionScores scores = changes::attentionScores(evidence.run.code);
    PlaceTotals onScores;
    for (const std::size_t index : scores.costs) {
        const CodeCost& cost = evidence.run.code.costs[index];
        // A fused kernel does the products' arithmetic too.
        const auto rate = evidence.code.roofline.floorOf({.shapes = cost.shapes, .flops = cost.flops});
        const double own =
            evidence.onCpu ? evidence.code.costs[index].host : evidence.code.costs[index].device;
        onScores.add(evidence.run.code.places[cost.place],
                     cost.flops ? std::max(0.0, own - 2 * rate.value_or(own) * cost.calls) : own);
    }
    const double time = onScores.total() * evidence.deviceLeverage();
    // On a CPU, PyTorch has no fused attention with dropout.
    if (evidence.shareOf(time) < 2 * hintShare || (evidence.onCpu && scores.dropsOut)) {
        return NothingFound();
    }
    const bool gainsLittle = evidence.onCpu && evidence.shareOf(time) < 2 * warningShare;
    return Finding{.severity = gainsLittle ? Severity::Hint : severityOfShare(evidence.shareOf(time)),
                   .summary =
                       fmt::format("Unfused attention{} spends {:.0f}% of each step on its matrix of scores.",
                                   atFirstOf(onScores.longest()), 100 * evidence.shareOf(time)),
                   .evidence = fmt::format("Separate operators write and read up to {} scores a call, which "
                                           "takes {} of a {} step. A fused kernel never stores them.",
                                           formatCount(std::llround(scores.largest)), formatDuration(time),
                                           formatDuration(evidence.mean)),
                   .fix = {{{SettingKey::Attention,
                             std::string(evidence.framework == Framework::BuiltIn ? "fused" : "sdpa")}},
                           Risk::Numerics},
                   .caution = "Fused attention does not return its weights.",
                   .edit = changes::fusedAttention,
                   .where = onScores.longest(),
                   .focus = {Focus::View::Model}};
}

} // namespace stepscope::findings
