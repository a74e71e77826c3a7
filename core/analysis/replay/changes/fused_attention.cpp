#include "core/analysis/replay/changes.h"
#include "core/base/text.h"
#include "core/trace/operator_inputs.h"

#include <set>

namespace stepscope::changes {
namespace {

/// A module, and the number of elements in a matrix of scores that it makes.
using Scores = std::pair<std::string, double>;

/// Those that a batched product writes and a softmax then reads.
std::set<Scores> materialisedScores(const CodeProfile& code) {
    std::set<Scores> written;
    std::set<Scores> normalised;
    for (const CodeCost& cost : code.costs) {
        // Where PyTorch's own attention falls back to this form, calling it is no remedy.
        if (cost.phase != Phase::Forward || contains(cost.caller, "scaled_dot_product") ||
            !(cost.name.ends_with("bmm") || cost.name.ends_with("softmax"))) {
            continue;
        }
        const std::string& path = code.places[cost.place].module;
        const std::vector<TensorInput> inputs = parseInputs(cost.shapes);
        if (cost.name.ends_with("bmm") && inputs.size() > 1 && inputs.back().shape.size() == 3) {
            const std::vector<double>& left = inputs[inputs.size() - 2].shape;
            written.emplace(path,
                            left.size() == 3 && left[1] > 1 ? left[0] * left[1] * inputs.back().shape[2] : 0);
        } else if (cost.name.ends_with("softmax") && !contains(cost.name, "log") && !inputs.empty()) {
            normalised.emplace(path, inputs.front().elements());
        }
    }
    std::erase_if(written, [&](const Scores& scores) { return !normalised.contains(scores); });
    return written;
}

/// What the run's other products reach.
double achievedFlops(const Scenario& scenario, const std::vector<bool>& isOnScores) {
    double flops = 0;
    double time = 0;
    for (const Activity& activity : scenario.model.ranks.front()) {
        if (activity.flops > 0 && activity.cost >= 0 &&
            !isOnScores[static_cast<std::size_t>(activity.cost)]) {
            flops += activity.flops;
            time += activity.time;
        }
    }
    return time > 0 ? flops / time : 0;
}

} // namespace

AttentionScores attentionScores(const CodeProfile& code) {
    const std::set<Scores> scores = materialisedScores(code);
    AttentionScores found;
    for (std::size_t index = 0; !scores.empty() && index < code.costs.size(); ++index) {
        const CodeCost& cost = code.costs[index];
        // Dropout and softmax can be modules of their own.
        const auto isScores = [&](double elements) {
            return std::ranges::any_of(scores, [&](const Scores& each) {
                return each.second == elements && code.places[cost.place].module.starts_with(each.first);
            });
        };
        const std::vector<TensorInput> inputs = parseInputs(cost.shapes);
        std::vector<double> sizes;
        sizes.reserve(inputs.size() + 1);
        for (const TensorInput& input : inputs) {
            sizes.push_back(input.shape.size() >= 3 ? input.elements() : 0);
        }
        if (cost.name.ends_with("bmm") && inputs.size() > 1 && inputs.back().shape.size() == 3) {
            sizes.push_back(inputs[inputs.size() - 2].elements() / inputs.back().shape[1] *
                            inputs.back().shape[2]);
        }
        const auto match = std::ranges::find_if(sizes, isScores);
        if ((cost.phase == Phase::Forward || cost.phase == Phase::Backward) && match != sizes.end()) {
            found.costs.push_back(index);
            found.largest = std::max(found.largest, *match);
            found.dropsOut = found.dropsOut || containsAny(cost.caller, {"dropout", "bernoulli"});
        }
    }
    return found;
}

void fusedAttention(Scenario& scenario) {
    scenario.requireOperators("Fused attention");
    const AttentionScores scores = attentionScores(scenario.run.code);
    const bool onHost = scenario.model.computesOnHost;
    if (scores.costs.empty()) {
        throw Unpredictable("No attention in the run stores its matrix of scores, so there is none to fuse.");
    }
    if (onHost && scores.dropsOut) {
        throw Unpredictable("On a CPU, PyTorch has no fused attention with dropout.");
    }
    std::vector<bool> isOnScores(scenario.run.code.costs.size());
    for (const std::size_t index : scores.costs) {
        isOnScores[index] = true;
    }
    // On a real trace it reaches a third of the layers' rate; at best a causal mask halves its work.
    const double rate = achievedFlops(scenario, isOnScores) * scenario.pick(0.3, 0.6, 1.5);
    const auto isReplaced = [&](const Activity& activity) {
        return activity.cost >= 0 && isOnScores[static_cast<std::size_t>(activity.cost)] &&
               scenario.model.computes(activity);
    };
    const double unfused = scenario.timeOf(isReplaced);
    scenario.changeCode([&](Activity& activity) {
        if (activity.cost < 0 || !isOnScores[static_cast<std::size_t>(activity.cost)]) {
            return;
        }
        const CodeCost& cost = *scenario.costOf(activity);
        if (activity.flops > 0 && rate > 0) {
            // The backward pass computes the scores again: five products in place of four.
            const double growth = activity.phase == Phase::Backward ? 1.25 : 1;
            activity.time = growth * activity.flops / rate;
            activity.flops *= growth;
            activity.bytes = 0;
            activity.category = KernelCategory::Attention;
        } else if (!cost.flops) {
            // A CPU still pays for the exponentials, though from its cache.
            activity.shorten(onHost && contains(cost.name, "softmax") ? scenario.pick(1, 1, 0) : 0);
        }
    });
    // At worst it gains nothing.
    if (const double fused = scenario.timeOf(isReplaced); fused > unfused) {
        scenario.changeCode(
            [&](Activity& activity) { activity.time *= isReplaced(activity) ? unfused / fused : 1; });
    }
}

} // namespace stepscope::changes
