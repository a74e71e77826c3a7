#include "core/analysis/findings/code_evidence.h"

#include "core/trace/operator_inputs.h"

namespace stepscope::findings {

void PlaceTotals::add(CodePlace place, double amount) {
    total_ += amount;
    if (amount > 0 && !(place.line.file.empty() && place.module.empty())) {
        place.inPytorch = false;
        amounts_[std::move(place)] += amount;
    }
}

std::vector<CodePlace> PlaceTotals::longest() const {
    constexpr std::size_t maxPlaces = 3;
    std::multimap<double, const CodePlace*, std::greater<>> byAmount;
    for (const auto& [place, amount] : amounts_) {
        byAmount.emplace(amount, &place);
    }
    std::vector<CodePlace> places;
    for (const auto& [amount, place] : byAmount) {
        if (amount > byAmount.begin()->first / 5 && places.size() < maxPlaces) {
            places.push_back(*place);
        }
    }
    return places;
}

std::string atFirstOf(const std::vector<CodePlace>& places) {
    return places.empty()
               ? ""
               : (places.front().line.file.empty() ? " in " : " at ") + describePlace(places.front());
}

std::optional<DenseTable> findDenseTable(const Evidence& evidence) {
    const double trainable = evidence.run.observedNumber(SettingKey::TrainableParameters).value_or(HUGE_VAL);
    DenseTable table;
    std::vector<double> shape;
    forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& place, const CostTime& /*time*/) {
        const auto inputs = cost.name == "aten::embedding" && cost.phase == Phase::Forward
                                ? parseInputs(cost.shapes)
                                : std::vector<TensorInput>();
        if (inputs.size() == 2 && inputs[0].shape.size() == 2 && inputs[0].elements() > trainable / 2) {
            shape = inputs[0].shape;
            table = {place, shape[0], table.lookups + inputs[1].elements() * cost.calls};
        }
    });
    if (shape.empty() || table.rows < 10 * table.lookups) {
        return std::nullopt;
    }
    const std::string sizes = fmt::format("[{:.0f},{:.0f}]", shape[0], shape[1]);
    const std::string transposed = fmt::format("[{:.0f},{:.0f}]", shape[1], shape[0]);
    bool isDense = false;
    bool isTied = false;
    forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& place, const CostTime& time) {
        const auto index = static_cast<std::size_t>(&cost - evidence.run.code.costs.data());
        isTied = isTied || (cost.flops && containsAny(cost.shapes, {sizes, transposed}));
        if (cost.phase == Phase::Backward && place.module == table.place.module &&
            place.line == table.place.line) {
            isDense = isDense || contains(cost.shapes, sizes);
            table.backward += time.total();
            table.costs[index] = 1;
        } else if (cost.phase == Phase::Optimizer) {
            // An operator on a list of tensors shows no shapes.
            table.costs[index] = cost.shapes.empty() && !cost.name.empty()
                                     ? std::min(1.0, shape[0] * shape[1] / trainable)
                                     : (contains(cost.shapes, sizes) ? 1 : 0);
            table.optimizer += time.total() * table.costs[index];
        }
    });
    return isDense && !isTied && evidence.run.observedText(SettingKey::Optimizer) != "SparseAdam"
               ? std::optional(table)
               : std::nullopt;
}

} // namespace stepscope::findings
