#include "core/analysis/findings/waste.h"

namespace stepscope::findings {
namespace {

struct WasteWording {
    std::string summary; ///< Goes on with the share.
    std::string evidence;
    std::string advice;
    Risk risk = Risk::None;
};

WasteWording wordingOf(const Evidence& evidence, const Waste& waste) {
    const CodeCost& longest = *waste.longest;
    const std::string at = atFirstOf(waste.places.longest());
    const std::string call = longest.name + (longest.shapes.empty() ? "" : " on " + longest.shapes);
    switch (waste.kind) {
    case WasteKind::TinyCalls:
        return {fmt::format("A loop of tiny calls{} takes", at),
                fmt::format("It calls {} operators a step, each too small to repay its dispatch.",
                            formatCount(std::llround(waste.calls))),
                "Replace the loop with operators on whole tensors, or compile it with torch.compile.",
                Risk::Numerics};
    case WasteKind::Python:
        return {fmt::format("Code that runs no PyTorch operator{} takes", at),
                "It is Python, another library or a wait, between the operators of a pass.",
                "Do that work once before training, in the loader's workers, or with operators on whole "
                "tensors."};
    case WasteKind::Copies:
        return {fmt::format("Copying tensors{} takes", at),
                fmt::format("Most of it is {}, for {}.", call, longest.caller),
                contains(longest.caller, "Backward")
                    ? "Indexing or assigning in a loop copies the whole tensor in each backward step. Take "
                      "it apart once with unbind() or split(), and join the results once with stack()."
                    : "Use views and broadcasting in place of copies, and collect pieces in a list to join "
                      "them once."};
    case WasteKind::WrongDevice:
        return {
            fmt::format("Work on the CPU{} takes", at),
            fmt::format("The GPU waits for operators that run on the host and for their transfers; the "
                        "longest is {}.",
                        call),
            "Create those tensors on the GPU with device=, keep constants as buffers, and leave out .cpu()."};
    case WasteKind::UnusedGradients:
        return {fmt::format("Computing gradients for `{}`, which no optimizer updates, takes", waste.module),
                "Its parameters require gradients, so the backward pass runs through it.",
                fmt::format("Freeze it with requires_grad_(False), or run it under torch.no_grad(). If `{}` "
                            "should learn, give its parameters to the optimizer.",
                            waste.module)};
    case WasteKind::SlowOperator:
        return {fmt::format("An operator that runs far below the device's speed{} takes", at),
                fmt::format("It is {}, whose arithmetic and memory traffic need {} a call.", call,
                            formatDuration(evidence.code.roofline.floorOf(longest).value_or(0))),
                "Try another form of it: sizes that are multiples of 8, channels_last, fewer groups, or one "
                "large product in place of many small ones.",
                Risk::Numerics};
    case WasteKind::Elementwise:
        return {
            fmt::format("Work other than matrix products{} takes", at),
            fmt::format("Such operators use little of the device's arithmetic; the longest is {}.", call),
            "Check whether it needs tensors of that size, and needs them anew in each step. If so, fuse it "
            "with torch.compile or a built-in operator.",
            Risk::Numerics};
    }
    return {};
}

Finding hotSpotFinding(const Evidence& evidence, const WasteWording& wording, double time,
                       std::vector<CodePlace> where, Edit edit) {
    const double share = std::min(evidence.shareOf(time), 1.0);
    return {.severity = severityOfShare(share),
            .summary = fmt::format("{} {:.0f}% of each step.", wording.summary, 100 * share),
            .evidence = fmt::format("{} That is {} of a {} step.", wording.evidence, formatDuration(time),
                                    formatDuration(evidence.mean)),
            .fix = {.risk = wording.risk, .advice = wording.advice},
            .edit = std::move(edit),
            .where = std::move(where),
            .focus = {Focus::View::Model}};
}

/// Trainer and the built-in fine-tune have no optimizer for sparse gradients.
std::optional<DenseTable> costlyTable(const Evidence& evidence) {
    const auto table = findDenseTable(evidence);
    const bool canBeSparse =
        evidence.framework != Framework::Trainer && evidence.framework != Framework::BuiltIn;
    return table && canBeSparse && evidence.shareOf(table->backward + table->optimizer) > 3 * warningShare &&
                   table->backward + table->optimizer > 1e-3
               ? table
               : std::nullopt;
}

/// A sparse gradient has only the rows that the step reads.
Edit sparseRows(const Evidence& evidence, const DenseTable& table) {
    std::map<std::size_t, double> shares;
    for (const auto& [index, share] : table.costs) {
        shares[index] = 1 - share * (1 - table.lookups / table.rows);
    }
    const Edit sparse = [shares](Scenario& scenario) { changes::costs(scenario, shares); };
    return evidence.fitted.model.detail == Detail::Phases ? atMost(phaseScaled(Phase::Optimizer, 0)) : sparse;
}

} // namespace

RuleResult hotSpot(const Evidence& evidence) {
    if (evidence.code.passesOnLines.value_or(0) + evidence.code.passesOnModules.value_or(0) == 0) {
        return evidence.watched() ? needsOperators() : needsRecording("its modules and lines");
    }
    const auto waste = largestWaste(evidence);
    const double wasted = waste ? waste->places.total() : 0;
    if (const auto table = costlyTable(evidence); table && table->backward + table->optimizer > wasted) {
        return hotSpotFinding(
            evidence,
            {fmt::format("Updating every row of the embedding{} takes",
                         table->place.module.empty() ? atFirstOf({table->place})
                                                     : " `" + table->place.module + "`"),
             fmt::format("A step reads at most {} of its {} rows, but the dense gradient costs {} in the "
                         "backward pass and {} in the optimizer.",
                         formatCount(std::llround(table->lookups)), formatCount(std::llround(table->rows)),
                         formatDuration(table->backward), formatDuration(table->optimizer)),
             "Use nn.Embedding(sparse=True) with SGD, Adagrad or SparseAdam, or freeze the table.",
             Risk::Numerics},
            table->backward + table->optimizer, {table->place}, sparseRows(evidence, *table));
    }
    // Where the host first waits for the GPU, host_sync gives the same line and the fix that comes first.
    const bool followsSync =
        waste && waste->kind == WasteKind::Python && evidence.gpuIdleFor(IdleCause::Sync) > 0.8 * wasted;
    if (!waste || followsSync) {
        return NothingFound();
    }
    Finding finding =
        hotSpotFinding(evidence, wordingOf(evidence, *waste), wasted, waste->places.longest(),
                       [shares = waste->needed](Scenario& scenario) { changes::costs(scenario, shares); });
    if (waste->kind == WasteKind::Elementwise) {
        // The model may need all of it.
        finding.severity = finding.severity == Severity::Critical ? Severity::Warning : Severity::Hint;
        finding.edit = atMost(finding.edit);
    }
    return finding;
}

} // namespace stepscope::findings
