#pragma once

#include "core/finetune/host/prefetcher.h"
#include "core/finetune/training/learner.h"
#include "core/finetune/training/profiler_window.h"

namespace stepscope::finetune {

/// Runs a job's steps and journals them, with the settings that it sees in effect.
class TrainingLoop {
public:
    TrainingLoop(const Job& job, const TrainingDevice& device, Learner& learner, JournalWriter& journal);

    void run();

private:
    void step(std::int64_t index);
    Tensor microBatch(bool observed);
    Tensor observedForward(const Batch& batch);
    void evaluateAndSave(std::int64_t stepsDone);

    const Job& job_;
    const TrainingDevice& device_;
    Learner& learner_;
    JournalWriter& journal_;
    Prefetcher<PackedBatch> loader_;
    ProfilerWindow window_;
    StepLog log_;
};

} // namespace stepscope::finetune
