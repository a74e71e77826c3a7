#include "core/analysis/findings/code_evidence.h"

namespace stepscope::findings {

RuleResult graphBreak(const Evidence& evidence) {
    const std::vector<GraphBreak>& breaks = evidence.run.code.graphBreaks;
    if (breaks.empty()) {
        return NothingFound();
    }
    std::map<std::pair<std::string_view, int>, double> eagerTime;
    forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& place, const CostTime& time) {
        for (const SourceLine* line : {&place.line, &place.library}) {
            eagerTime[{line->file, line->line}] += isCompiled(cost) ? 0 : time.total();
        }
    });
    const auto costOf = [&](const GraphBreak& each) { return eagerTime[{each.line.file, each.line.line}]; };
    std::vector<GraphBreak> byCost = breaks;
    std::ranges::stable_sort(byCost, std::greater<>(), costOf);
    double time = 0;
    std::vector<CodePlace> where;
    std::vector<std::string> details;
    for (const GraphBreak& each : byCost) {
        time += costOf(each);
        if (where.size() < 3) {
            where.push_back({.line = each.line});
            details.push_back(fmt::format(
                "{} ({}): {}", fileAndLine(each.line),
                evidence.code.costs.empty() ? notMeasured : formatDuration(costOf(each)) + " a step",
                each.reason.substr(0, each.reason.find_last_not_of('.') + 1)));
        }
    }
    return Finding{
        .severity = time > 1e-3 ? severityOfShare(evidence.shareOf(time)) : Severity::Hint,
        .summary = fmt::format(
            "torch.compile breaks its graph at {}{}.",
            breaks.size() == 1 ? fileAndLine(where.front().line) : formatCount(std::ssize(breaks), "line"),
            evidence.shareOf(time) >= 0.01
                ? fmt::format(", where {:.0f}% of each step runs uncompiled", 100 * evidence.shareOf(time))
                : ""),
        .evidence = joined(details, "; ") + ". What the compiler could fuse across a break is not counted.",
        .fix = {.advice = "Move printing, .item() and branches on tensors' values out of the compiled code. "
                          "torch.compile(fullgraph=True) reports each break that is left."},
        .edit = atMost([where](Scenario& scenario) {
            for (const CodePlace& place : where) {
                orElse([&](Scenario& each) { changes::line(each, place.line.file, place.line.line, 0); },
                       inTurn({}))(scenario);
            }
        }),
        .where = where,
        .focus = {Focus::View::Model}};
}

} // namespace stepscope::findings
