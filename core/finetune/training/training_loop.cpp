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
    device_.synchronize();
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
    learner_.update();
    evaluateAndSave(index + 1);
    if (index == 0) {
        journal_.observed(SettingKey::GradCheckpointing, learner_.hasRecomputed());
        journal_.observed(SettingKey::GradAccum, job_.spec.gradAccum);
        journal_.observed(SettingKey::LoaderWorkers, loader_.workers());
    }
    std::function<double()> readLoss = device_.asyncReader(loss);
    window_.endStep();
    log_.endStep(std::move(readLoss), profiled);
}

Tensor TrainingLoop::microBatch(bool observed) {
    log_.enter(Phase::Data);
    const PackedBatch packed = loader_.next();
    log_.count(packed.shape);
    if (observed) {
        journal_.observed(SettingKey::PinMemory, device_.isGpu() && packed.bytes.is_pinned());
    }
    if (device_.isGpu()) {
        log_.enter(Phase::Transfer);
    }
    const Batch batch = learner_.transfer(packed);
    log_.enter(Phase::Forward);
    const Tensor loss = observed ? observedForward(batch) : learner_.forward(batch);
    log_.enter(Phase::Backward);
    if (const std::optional<std::int64_t> bytes = learner_.backward(loss)) {
        journal_.fact(FactKey::RecomputedActivationBytes, *bytes);
    }
    return loss.detach();
}

Tensor TrainingLoop::observedForward(const Batch& batch) {
    Tensor loss;
    const ObservedOperators operators = observeOperators(device_, [&] { loss = learner_.forward(batch); });
    journal_.observed(SettingKey::Device, operators.device);
    journal_.observed(SettingKey::Precision, operators.precision);
    journal_.observed(SettingKey::Attention, operators.fusedAttention ? "sdpa" : "eager");
    journal_.observed(SettingKey::BatchSize, batch.inputs.size(0));
    return loss;
}

void TrainingLoop::evaluateAndSave(std::int64_t stepsDone) {
    const auto due = [stepsDone](std::int64_t interval) { return interval > 0 && stepsDone % interval == 0; };
    if (due(job_.spec.evalEvery)) {
        log_.enter(Phase::Eval);
        log_.noteEvaluation(device_.asyncReader(learner_.evaluate()));
    }
    if (due(job_.spec.saveEvery)) {
        log_.enter(Phase::Checkpoint);
        learner_.parameters().saveCheckpoint(job_.folder / "checkpoint.safetensors");
    }
}

} // namespace stepscope::finetune
