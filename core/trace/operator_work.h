#pragma once

#include "core/trace/operator_inputs.h"
#include "core/trace/trace.h"

namespace stepscope {

/// The least that one call must compute and move, from its inputs' shapes and types.
struct OperatorWork {
    std::optional<double> flops; ///< Only matrix work counts.
    std::optional<double> bytes; ///< Unknown in traces without types.
};

class WorkFormulas {
public:
    /// The trace must outlive it.
    explicit WorkFormulas(const Trace& trace);

    /// Null where no formula is known.
    const OperatorWork* of(const Interval& call);

private:
    [[nodiscard]] std::optional<OperatorWork> workOf(const std::string& name,
                                                     const std::vector<TensorInput>& inputs) const;

    const NameTable& names_;
    /// By the shapes of input and weight. A trace lacks the stride, but the backward pass shows the output.
    std::map<std::pair<std::vector<double>, std::vector<double>>, TensorInput> convolutionOutputs_;
    std::unordered_map<std::uint64_t, std::optional<OperatorWork>> known_;
};

} // namespace stepscope
