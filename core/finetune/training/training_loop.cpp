#include "core/finetune/training/training_loop.h"

namespace stepscope::finetune {

TrainingLoop::TrainingLoop(const Job& job, const TrainingDevice& device, Learner& learner,
                           JournalWriter& journal)
    : job_(job), device_(device), learner_(learner), journal_(journal),
      loader_([&](std::int64_t index) { return learner.fetch(job.order.training, index); },
              job.spec.loaderWorkers, job.spec.prefetch),
      window_(job, device, journal), log_(journal, device.marker()) {}

void TrainingLoop::run() {
    for (std::int64_t index = 0; index < job_.spec.steps; ++index) {
        step(index);
    }
    device_.waitUntilIdle();
    log_.collect();
    log_.writeLengths();
    window_.finish();
}

void TrainingLoop::step(std::int64_t index) {
    const bool profiled = window_.beginStep(index);
    Tensor loss = microBatch(index == 0);
    for (std::int64_t done = 1; done < job_.spec.gradAccum; ++done) {
        loss = loss + microBatch(false);
    }
    log_.noteMemory(device_.memoryBytes());
    log_.enter(Phase::Optimizer);
    learner_.optimizer().step();
    evaluateAndSave(index + 1);
    if (index == 0) {
        journal_.observed("grad_checkpointing", learner_.hasRecomputed());
        journal_.observed("grad_accum", job_.spec.gradAccum);
        journal_.observed("loader_workers", loader_.workers());
    }
    std::function<double()> readLoss = lateReader(loss);
    window_.endStep();
    log_.endStep(std::move(readLoss), profiled);
}

Tensor TrainingLoop::microBatch(bool observed) {
    log_.enter(Phase::Data);
    Batch batch = loader_.next();
    log_.count(batch.shape);
    if (observed) {
        journal_.observed("pin_memory", device_.isGpu() && batch.inputs.is_pinned());
    }
    if (device_.isGpu()) {
        log_.enter(Phase::Transfer);
        batch = learner_.transfer(std::move(batch));
    }
    log_.enter(Phase::Forward);
    const Tensor loss = observed ? observedForward(batch) : learner_.forward(batch);
    log_.enter(Phase::Backward);
    learner_.backward(loss);
    return loss.detach();
}

Tensor TrainingLoop::observedForward(const Batch& batch) {
    Tensor loss;
    const ObservedOperators operators = observeOperators(device_, [&] { loss = learner_.forward(batch); });
    journal_.observed("device", operators.device);
    journal_.observed("precision", operators.precision);
    journal_.observed("attention", operators.fusedAttention ? "sdpa" : "eager");
    journal_.observed("batch_size", batch.inputs.size(0));
    return loss;
}

void TrainingLoop::evaluateAndSave(std::int64_t stepsDone) {
    const auto due = [stepsDone](std::int64_t interval) { return interval > 0 && stepsDone % interval == 0; };
    if (due(job_.spec.evalEvery)) {
        log_.enter(Phase::Eval);
        journal_.fact("eval_loss", learner_.evaluate());
    }
    if (due(job_.spec.saveEvery)) {
        log_.enter(Phase::Checkpoint);
        learner_.parameters().saveCheckpoint(job_.folder / "checkpoint.safetensors");
    }
}

std::function<double()> TrainingLoop::lateReader(const Tensor& loss) const {
    Tensor onHost = loss;
    if (device_.isGpu()) {
        onHost = at::empty({}, at::TensorOptions(at::kFloat).pinned_memory(true))
                     .copy_(loss, /*non_blocking=*/true);
    }
    return [onHost] { return *onHost.const_data_ptr<float>(); };
}

} // namespace stepscope::finetune
