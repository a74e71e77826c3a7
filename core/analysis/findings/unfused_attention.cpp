#include "core/analysis/findings/code_evidence.h"
#include "core/trace/operator_inputs.h"

#include <set>

namespace stepscope::findings {
namespace {

/// A module, and the number of elements in a matrix of scores that it makes.
using Scores = std::pair<std::string, double>;

/// Those that a batched product writes and a softmax then reads.
std::set<Scores> materialisedScores(const Evidence& evidence) {
    std::set<Scores> written;
    std::set<Scores> normalised;
    forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& place, const CostTime& /*time*/) {
        // Where PyTorch's own attention falls back to this form, calling it is no remedy.
        if (cost.phase != Phase::Forward || contains(cost.caller, "scaled_dot_product")) {
            return;
        }
        const std::vector<TensorInput> inputs = parseInputs(cost.shapes);
        if (cost.name.ends_with("bmm") && inputs.size() > 1 && inputs.back().shape.size() == 3) {
            const std::vector<double>& left = inputs[inputs.size() - 2].shape;
            written.emplace(place.module,
                            left.size() == 3 && left[1] > 1 ? left[0] * left[1] * inputs.back().shape[2] : 0);
        } else if (cost.name.ends_with("softmax") && !contains(cost.name, "log") && !inputs.empty()) {
            normalised.emplace(place.module, inputs.front().elements());
        }
    });
    std::erase_if(written, [&](const Scores& scores) { return !normalised.contains(scores); });
    return written;
}

} // namespace

RuleResult unfusedAttention(const Evidence& evidence) {
    if (evidence.code.operators.empty()) {
        return needsOperators();
    }
    const std::set<Scores> scores = materialisedScores(evidence);
    PlaceTotals onScores;
    double largest = 0;
    bool dropsOut = false;
    forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& place, const CostTime& time) {
        const bool isInPass = cost.phase == Phase::Forward || cost.phase == Phase::Backward;
        for (const TensorInput& input :
             isInPass && !scores.empty() ? parseInputs(cost.shapes) : std::vector<TensorInput>()) {
            // Dropout and softmax can be modules of their own.
            const auto matches = [&](const Scores& each) {
                return each.second == input.elements() && place.module.starts_with(each.first);
            };
            if (input.shape.size() >= 3 && std::ranges::any_of(scores, matches)) {
                // A fused kernel does the products' arithmetic too.
                const auto rate =
                    evidence.code.roofline.floorOf({.shapes = cost.shapes, .flops = cost.flops});
                const double own = evidence.onCpu ? time.host : time.device;
                onScores.add(place,
                             cost.flops ? std::max(0.0, own - 2 * rate.value_or(own) * cost.calls) : own);
                largest = std::max(largest, input.elements());
                dropsOut = dropsOut || containsAny(cost.caller, {"dropout", "bernoulli"});
                break;
            }
        }
    });
    const double time = onScores.total() * evidence.deviceLeverage();
    // On a CPU, PyTorch has no fused attention with dropout.
    if (evidence.shareOf(time) < 2 * hintShare || (evidence.onCpu && dropsOut)) {
        return NothingFound();
    }
    const bool gainsLittle = evidence.onCpu && evidence.shareOf(time) < 2 * warningShare;
    return Finding{.severity = gainsLittle ? Severity::Hint : severityOfShare(evidence.shareOf(time)),
                   .summary =
                       fmt::format("Unfused attention{} spends {:.0f}% of each step on its matrix of scores.",
                                   atFirstOf(onScores.longest()), 100 * evidence.shareOf(time)),
                   .evidence = fmt::format("Separate operators write and read up to {} scores a call, which "
                                           "takes {} of a {} step. A fused kernel never stores them.",
                                           formatCount(std::llround(largest)), formatDuration(time),
                                           formatDuration(evidence.mean)),
                   .fix = {{{SettingKey::Attention,
                             std::string(evidence.framework == Framework::BuiltIn ? "fused" : "sdpa")}},
                           Risk::Numerics},
                   .caution = "Fused attention does not return its weights.",
                   .savingPerStep = predictSaving(evidence, costs::attentionScores, time),
                   .where = onScores.longest(),
                   .focus = {Focus::View::Model}};
}

} // namespace stepscope::findings
