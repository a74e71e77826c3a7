#include "core/finetune/training/optimizer.h"

namespace stepscope::finetune {
namespace {

constexpr double maxGradNorm = 1;
constexpr double adamBeta1 = 0.9;
constexpr double adamBeta2 = 0.999;
constexpr double adamEpsilon = 1e-8;
constexpr double weightDecay = 0;

// As in torch.amp.GradScaler.
constexpr double initialLossScale = 65536;
constexpr double lossScaleGrowthFactor = 2;
constexpr std::int64_t lossScaleGrowthInterval = 2000;

} // namespace

Optimizer::Optimizer(std::vector<Tensor> parameters, const FinetuneSpec& spec)
    : parameters_(std::move(parameters)), adam_(spec.optimizer == "adamw"), learningRate_(spec.learningRate) {
    const at::TensorOptions options = parameters_.at(0).options();
    updates_ = at::zeros({}, options);
    for (std::size_t index = 0; adam_ && index < parameters_.size(); ++index) {
        means_.push_back(at::zeros_like(parameters_[index]));
        squares_.push_back(at::zeros_like(parameters_[index]));
    }
    if (spec.precision == "fp16") {
        lossScale_ = at::full({}, initialLossScale, options);
        updatesSinceOverflow_ = at::zeros({}, options.dtype(at::kInt));
    }
}

Tensor Optimizer::scaled(const Tensor& loss) const {
    return lossScale_.defined() ? loss * lossScale_ : loss;
}

void Optimizer::step() {
    const at::NoGradGuard noGradients;
    std::vector<Tensor> gradients;
    gradients.reserve(parameters_.size());
    for (const Tensor& parameter : parameters_) {
        gradients.push_back(std::exchange(parameter.mutable_grad(), {}));
    }
    const Tensor norm = at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients)));

    // The fused kernels divide gradients as they read them, so unscaling and clipping need no pass of their
    // own.
    const auto clipping = [](const Tensor& trueNorm) {
        return ((trueNorm + 1e-6) / maxGradNorm).clamp_min(1);
    };
    const Tensor divisor = lossScale_.defined() ? clipping(norm / lossScale_) * lossScale_ : clipping(norm);
    std::optional<Tensor> overflowed;
    if (lossScale_.defined()) {
        overflowed = norm.isfinite().logical_not().to(at::kFloat);
        at::_amp_update_scale_(lossScale_, updatesSinceOverflow_, *overflowed, lossScaleGrowthFactor,
                               1 / lossScaleGrowthFactor, lossScaleGrowthInterval);
        updates_.sub_(*overflowed);
    }
    updates_.add_(1);

    if (adam_) {
        at::_fused_adamw_(parameters_, gradients, means_, squares_, {},
                          std::vector(parameters_.size(), updates_), learningRate_, adamBeta1, adamBeta2,
                          weightDecay, adamEpsilon, /*amsgrad=*/false, /*maximize=*/false, divisor,
                          overflowed);
    } else {
        at::_fused_sgd_(parameters_, gradients, {}, weightDecay, /*momentum=*/0, learningRate_,
                        /*dampening=*/0, /*nesterov=*/false,
                        /*maximize=*/false, /*is_first_step=*/false, divisor, overflowed);
    }
}

} // namespace stepscope::finetune
