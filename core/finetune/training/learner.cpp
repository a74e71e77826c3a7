#include "core/finetune/training/learner.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <map>
#include <span>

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

/// Only FlashAttention supports grouped-query attention in every PyTorch version. Asking another backend for
/// it could fall back to the unfused kernel.
bool hasFlashAttention(const Job& job, const TrainingDevice& device) {
    constexpr std::int64_t maxHeadDim = 128;
    return device.isAmpereOrNewer() && scalarTypeOf(job.spec.precision) != at::kFloat &&
           job.architecture.headWidth <= maxHeadDim;
}

struct SeenStorage {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage; ///< It also keeps the address from being used again.
    bool isNew;
};

// LibTorch takes plain functions as callbacks.
thread_local std::map<const c10::StorageImpl*, SeenStorage> seenStorages;

void noteStorages(std::span<const c10::IValue> values, bool areOutputs) {
    for (const c10::IValue& value : values) {
        if (value.isTensor() && value.toTensor().defined() && value.toTensor().has_storage()) {
            const c10::Storage& storage = value.toTensor().storage();
            seenStorages.emplace(storage.unsafeGetStorageImpl(),
                                 SeenStorage{storage.getWeakStorageImpl(), areOutputs});
        }
    }
}

std::unique_ptr<at::ObserverContext> noteInputs(const at::RecordFunction& call) {
    noteStorages({call.inputs().begin(), call.inputs().end()}, false);
    return nullptr;
}

void noteOutputs(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
    noteStorages(call.outputs(), true);
}

/// The bytes that `work` allocates on this thread and leaves alive, such as what it saves for the backward
/// pass. Its result's own are left out. It watches every operator, which slows them.
std::int64_t retainedBytes(const std::function<Tensor()>& work) {
    const at::CallbackHandle callback = at::addThreadLocalCallback(
        at::RecordFunctionCallback(noteInputs, noteOutputs).needsInputs(true).needsOutputs(true));
    const auto remove = c10::make_scope_exit([callback] {
        at::removeCallback(callback);
        seenStorages.clear();
    });
    const Tensor result = work();
    seenStorages.erase(result.storage().unsafeGetStorageImpl());
    std::int64_t bytes = 0;
    for (const auto& [address, seen] : seenStorages) {
        if (const auto alive = seen.storage.lock(); alive && seen.isNew) {
            bytes += static_cast<std::int64_t>(alive->nbytes());
        }
    }
    return bytes;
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
    // One pass uses each weight once, so caching pays only over several. With checkpointing it would cost
    // memory, and a copy cached in the no-grad pass would have no gradient when the layer is recomputed.
    restartAutocastCache(passes > 1 && !job_.spec.gradCheckpointing);
}

PackedBatch Learner::fetch(const std::vector<std::int64_t>& order, std::int64_t index) const {
    const HostBatch host = collate(job_, order, index);
    return PackedBatch::pack(host, host.shape.padded() && taskOf(job_.architecture) != Task::Causal,
                             device_.isGpu());
}

Batch Learner::transfer(const PackedBatch& batch) const {
    return batch.unpack(device_.uploadAsync(batch.bytes));
}

Tensor Learner::forward(const Batch& batch) {
    shape_ = batch.shape;
    const std::string name = model_->className();
    const ModuleRange range(name, name);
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
    pass_.tape.backward(optimizer_.scaled(loss), [&](const std::function<Tensor()>& layer) {
        hasRecomputed_ = true;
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
    if (bytes <= maxRecomputedBytes_) {
        return std::nullopt;
    }
    return maxRecomputedBytes_ = bytes;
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
