#pragma once

#include "core/finetune/models/model.h"
#include "core/finetune/training/optimizer.h"
#include "core/finetune/training/packed_batch.h"
#include "core/finetune/training/precision.h"

namespace stepscope::finetune {

/// A model on its device, with the passes that train and evaluate it.
class Learner {
public:
    Learner(const Job& job, const TrainingDevice& device);

    /// On the host, page-locked for a GPU. Safe from any thread.
    [[nodiscard]] PackedBatch fetch(const std::vector<std::int64_t>& order, std::int64_t index) const;
    [[nodiscard]] Batch transfer(const PackedBatch& batch) const;

    /// This micro-batch's share of the step's loss. backward() must follow.
    Tensor forward(const Batch& batch);
    /// Where this batch is the largest yet to be recomputed, returns the bytes that recomputing spared.
    std::optional<std::int64_t> backward(const Tensor& loss);
    void update();
    /// The mean loss over the held-out batches.
    [[nodiscard]] Tensor evaluate() const;

    [[nodiscard]] const Parameters& parameters() const { return parameters_; }
    [[nodiscard]] const Model& model() const { return *model_; }
    [[nodiscard]] const Optimizer& optimizer() const { return optimizer_; }
    [[nodiscard]] bool hasRecomputed() const { return hasRecomputed_; }

private:
    void cacheWeightsFor(std::int64_t passes) const;

    const Job& job_;
    const TrainingDevice& device_;
    Parameters parameters_;
    std::unique_ptr<Model> model_;
    Optimizer optimizer_;
    Pass pass_;
    bool hasRecomputed_ = false;
    BatchShape shape_;
    std::vector<BatchShape> measuredShapes_;
    std::int64_t maxRecomputedBytes_ = 0;
};

} // namespace stepscope::finetune
