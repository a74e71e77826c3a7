#pragma once

#include "core/trace/code_locator.h"
#include "core/trace/operator_work.h"

namespace stepscope {

struct CostStretch {
    Span span;
    std::int32_t cost = -1; ///< Index into CodeProfile::costs.
};

/// Adds up a few steps' costs by place, phase and operator.
class CostTable {
public:
    static constexpr std::size_t maxSteps = 5;

    /// Indexes into the trace's names, as for CodeCost. All are 0 between operators.
    struct Operator {
        std::uint32_t caller = 0;
        std::uint32_t name = 0;
        std::uint32_t shapes = 0;
        const OperatorWork* work = nullptr;
    };

    explicit CostTable(std::vector<Span> steps) : steps_(std::move(steps)) {}

    [[nodiscard]] double steps() const { return static_cast<double>(steps_.size()); }
    /// Totals over all steps, for every figure but the host's time.
    CodeCost& at(const CodeLocator::Spot& spot, const Operator& op) { return rowAt(spot, op).cost; }
    void addHostTime(const CodeLocator::Spot& spot, const Operator& op, Span piece, Nanos idle);

    /// Gives it the costs a step, and the places that they use. Returns the host's time, in order.
    std::vector<CostStretch> moveInto(CodeProfile& profile, const std::vector<CodePlace>& places,
                                      const NameTable& names);

private:
    using StepTimes = std::array<double, maxSteps>;
    using Key = std::tuple<std::size_t, Phase, bool, std::uint32_t, std::uint32_t, std::uint32_t>;
    struct Row {
        std::int32_t index = -1; ///< Among the profile's costs.
        CodeCost cost;
        StepTimes host{};
        StepTimes idle{};
    };

    Row& rowAt(const CodeLocator::Spot& spot, const Operator& op);
    void takeMedians(StepTimes Row::*times, double CodeCost::*result);

    std::vector<Span> steps_;
    std::map<Key, Row> rows_;
    std::vector<std::pair<Span, const Row*>> pieces_;
};

} // namespace stepscope
