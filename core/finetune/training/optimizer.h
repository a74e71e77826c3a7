#pragma once

#include "core/finetune/aten.h"
#include "core/spec/finetune_spec.h"

namespace stepscope::finetune {

/// Fused AdamW or SGD with Trainer's defaults, gradient clipping, and loss scaling for fp16. Nothing here
/// reads a value back from the device.
class Optimizer {
public:
    Optimizer(std::vector<Tensor> parameters, const FinetuneSpec& spec);

    [[nodiscard]] std::string className() const { return adam_ ? "AdamW" : "SGD"; }
    /// Its state, in copies of the trained weights.
    [[nodiscard]] std::int64_t moments() const { return adam_ ? 2 : 0; }
    /// What to call backward on.
    [[nodiscard]] Tensor scaled(const Tensor& loss) const;
    /// Updates the parameters and drops their gradients. An update whose gradients overflowed is skipped.
    void step();

private:
    std::vector<Tensor> parameters_;
    bool adam_;
    double learningRate_;
    std::vector<Tensor> means_;
    std::vector<Tensor> squares_;
    Tensor updates_;
    Tensor lossScale_; ///< Undefined without loss scaling.
    Tensor updatesSinceOverflow_;
};

} // namespace stepscope::finetune
