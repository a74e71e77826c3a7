#pragma once

#include "core/analysis/findings/rule.h"

// What the rules that read the code profile share.
namespace stepscope::findings {

/// Calls `visit(cost, place, time)`.
template <typename Visit>
void forEachCost(const Evidence& evidence, const Visit& visit) {
    const CodeProfile& code = evidence.run.code;
    for (std::size_t index = 0; index < evidence.code.costs.size(); ++index) {
        visit(code.costs[index], code.places[code.costs[index].place], evidence.code.costs[index]);
    }
}

inline bool isCompiled(const CodeCost& cost) {
    return contains(cost.caller, "Compiled");
}

class PlaceTotals {
public:
    void add(CodePlace place, double amount);

    [[nodiscard]] double total() const { return total_; }
    /// Up to three known lines or modules, as long as each has a fifth of the first one's amount.
    [[nodiscard]] std::vector<CodePlace> longest() const;

private:
    std::map<CodePlace, double> amounts_;
    double total_ = 0;
};

/// " at train.py:12 in forward()", " in encoder.layer.*", or nothing.
std::string atFirstOf(const std::vector<CodePlace>& places);

/// An embedding table of which a step reads few rows, and whose whole gradient it computes and applies.
struct DenseTable {
    CodePlace place;
    double rows = 0;
    double lookups = 0;
    double backward = 0;
    double optimizer = 0;
    std::map<std::size_t, double> costs; ///< By index: the share of each that is the table's.
};

/// Only where it holds most of the trained weights, and is not tied to an output layer.
std::optional<DenseTable> findDenseTable(const Evidence& evidence);

} // namespace stepscope::findings
