#include "core/finetune/training/learner.h"

#include "core/finetune/training/retained_memory.h"

#include <algorithm>

namespace stepscope::finetune {
namespace {

/// On a CPU with dropout, PyTorch's fused attention falls back to a slower form of the plain one.
/// So it does with T5's learned bias.
bool usesFusedAttention(const Job& job, const TrainingDevice& device) {
    if (!job.spec.attention.empty()) {
        return job.spec.attention == "fused";
    }
    return device.isGpu() ||
           (job.architecture.family != ModelFamily::T5 && job.architecture.attentionDropout == 0);
}

/// Only FlashAttention shares keys between heads in every PyTorch. Elsewhere that could cost the fused
/// kernel.
bool hasFlashAttention(const Job& job, const TrainingDevice& device) {
    constexpr std::int64_t maxHeadDim = 128;
    return device.isAmpereOrNewer() && scalarTypeOf(job.spec.precision) != at::kFloat &&
           job.architecture.headWidth <= maxHeadDim;
}

} // namespace

Learner::Learner(const Job& job, const TrainingDevice& device)
    : job_(job), device_(device), parameters_(job, device.device()), model_(makeModel(parameters_)),
      optimizer_(parameters_.trainable(), job.spec), pass_{.tape = Tape(job.spec.gradCheckpointing),
                                                           .fusedAttention = usesFusedAttention(job, device),
                                                           .flashAttention = hasFlashAttention(job, device)} {
    cacheWeightsFor(job.spec.gradAccum);
}

void Learner::cacheWeightsFor(std::int64_t passes) const {
    // A pass uses each weight once. Checkpointing is there to save memory, and a copy made in its first pass
    // would have no gradient in its second.
    restartAutocastCache(passes > 1 && !job_.spec.gradCheckpointing);
}

PackedBatch Learner::fetch(const std::vector<std::int64_t>& order, std::int64_t index) const {
    const HostBatch host = collate(job_, order, index);
    return PackedBatch::pack(host, host.shape.padded() && taskOf(job_.architecture) != Task::Causal,
                             device_.isGpu());
}

Batch Learner::transfer(const PackedBatch& batch) const {
    return batch.unpack(device_.sendAhead(batch.bytes));
}

Tensor Learner::forward(const Batch& batch) {
    shape_ = batch.shape;
    const Tensor loss =
        withAutocast(device_, job_.spec.precision, [&] { return model_->loss(batch, pass_); });
    return job_.spec.gradAccum == 1 ? loss : loss / job_.spec.gradAccum;
}

std::optional<std::int64_t> Learner::backward(const Tensor& loss) {
    const bool measuring =
        job_.spec.gradCheckpointing &&
        std::ranges::none_of(measuredShapes_, [this](const BatchShape& measured) {
            return measured.length >= shape_.length && measured.targetLength >= shape_.targetLength;
        });
    std::int64_t bytes = 0;
    recomputedLayers_ +=
        pass_.tape.backward(optimizer_.scaled(loss), [&](const std::function<Tensor()>& layer) {
            Tensor output;
            const auto recompute = [&] { return output = withAutocast(device_, job_.spec.precision, layer); };
            if (measuring) {
                bytes += retainedBytes(recompute);
            } else {
                recompute();
            }
            return output;
        });
    if (measuring) {
        measuredShapes_.push_back(shape_);
    }
    if (bytes <= mostRecomputedBytes_) {
        return std::nullopt;
    }
    return mostRecomputedBytes_ = bytes;
}

void Learner::update() {
    cacheWeightsFor(job_.spec.gradAccum);
    optimizer_.step();
}

Tensor Learner::evaluate() const {
    cacheWeightsFor(job_.spec.evalBatches);
    const at::NoGradGuard noGradients;
    Pass pass{.tape = Tape(false),
              .training = false,
              .fusedAttention = pass_.fusedAttention,
              .flashAttention = pass_.flashAttention};
    std::vector<Tensor> losses;
    for (std::int64_t index = 0; index < job_.spec.evalBatches; ++index) {
        const Batch batch = transfer(fetch(job_.order.evaluation, index));
        losses.push_back(
            withAutocast(device_, job_.spec.precision, [&] { return model_->loss(batch, pass); }));
    }
    cacheWeightsFor(job_.spec.gradAccum);
    return at::stack(losses).mean();
}

} // namespace stepscope::finetune
