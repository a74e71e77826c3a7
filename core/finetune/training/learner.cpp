#include "core/finetune/training/learner.h"

#include <limits>

namespace stepscope::finetune {
namespace {

/// On a CPU with dropout, PyTorch's fused attention falls back to a slower form of the plain one.
/// transformers has none for T5.
bool usesFusedAttention(const Job& job, const TrainingDevice& device) {
    if (!job.spec.attention.empty()) {
        return job.spec.attention == "fused";
    }
    return job.architecture.family != ModelFamily::T5 &&
           (device.isGpu() || job.architecture.attentionDropout == 0);
}

} // namespace

Learner::Learner(const Job& job, const TrainingDevice& device)
    : job_(job), device_(device), parameters_(job, device.device()), model_(makeModel(parameters_)),
      optimizer_(parameters_.trainable(), job.spec), pass_{.tape = Tape(job.spec.gradCheckpointing),
                                                           .fusedAttention =
                                                               usesFusedAttention(job, device)} {}

Batch Learner::fetch(const std::vector<std::int64_t>& order, std::int64_t index) const {
    const HostBatch host = collate(job_, order, index);
    const BatchShape& shape = host.shape;
    const at::TensorOptions options =
        at::TensorOptions().pinned_memory(job_.spec.pinMemory && device_.isGpu());
    const auto matrix = [&](const std::vector<std::int64_t>& values) {
        if (values.empty()) {
            return Tensor();
        }
        Tensor tensor = at::empty({shape.rows, std::ssize(values) / shape.rows}, options.dtype(at::kLong));
        std::ranges::copy(values, tensor.data_ptr<std::int64_t>());
        return tensor;
    };
    Batch batch{.shape = shape,
                .inputs = matrix(host.inputs),
                .decoderInputs = matrix(host.decoderInputs),
                .labels = matrix(host.labels)};
    if (shape.padded() && taskOf(job_.architecture) != Task::Causal) {
        batch.padding = at::empty({shape.rows, 1, 1, shape.length}, options.dtype(at::kFloat));
        auto* score = batch.padding.data_ptr<float>();
        for (const std::int64_t length : host.lengths) {
            score = std::fill_n(std::fill_n(score, length, 0.0F), shape.length - length,
                                -std::numeric_limits<float>::infinity());
        }
    }
    return batch;
}

Batch Learner::transfer(Batch batch) const {
    for (Tensor* tensor : {&batch.inputs, &batch.padding, &batch.decoderInputs, &batch.labels}) {
        if (tensor->defined()) {
            *tensor = tensor->to(device_.device(), tensor->scalar_type(), /*non_blocking=*/true);
        }
    }
    return batch;
}

Tensor Learner::forward(const Batch& batch) {
    const Tensor loss =
        withAutocast(device_, job_.spec.precision, [&] { return model_->loss(batch, pass_); });
    return job_.spec.gradAccum == 1 ? loss : loss / job_.spec.gradAccum;
}

void Learner::backward(const Tensor& loss) {
    recomputedLayers_ +=
        pass_.tape.backward(optimizer_.scaled(loss), [this](const std::function<Tensor()>& layer) {
            return withAutocast(device_, job_.spec.precision, layer);
        });
}

double Learner::evaluate() const {
    const at::NoGradGuard noGradients;
    Pass pass{.tape = Tape(false), .training = false, .fusedAttention = pass_.fusedAttention};
    std::vector<Tensor> losses;
    for (std::int64_t index = 0; index < job_.spec.evalBatches; ++index) {
        const Batch batch = transfer(fetch(job_.order.evaluation, index));
        losses.push_back(
            withAutocast(device_, job_.spec.precision, [&] { return model_->loss(batch, pass); }));
    }
    return at::stack(losses).mean().item<double>();
}

} // namespace stepscope::finetune
