#pragma once

#include "core/finetune/models/model.h"
#include "core/finetune/training/optimizer.h"
#include "core/finetune/training/precision.h"

namespace stepscope::finetune {

/// A model on its device, with the passes that train and evaluate it.
class Learner {
public:
    Learner(const Job& job, const TrainingDevice& device);

    /// On the host, page-locked if that was asked for. Safe from any thread.
    [[nodiscard]] Batch fetch(const std::vector<std::int64_t>& order, std::int64_t index) const;
    [[nodiscard]] Batch transfer(Batch batch) const;

    /// This micro-batch's share of the step's loss. backward() must follow.
    Tensor forward(const Batch& batch);
    void backward(const Tensor& loss);
    /// The mean loss over the held-out batches. It waits for the device.
    [[nodiscard]] double evaluate() const;

    [[nodiscard]] const Parameters& parameters() const { return parameters_; }
    [[nodiscard]] const Model& model() const { return *model_; }
    Optimizer& optimizer() { return optimizer_; }
    [[nodiscard]] bool hasRecomputed() const { return recomputedLayers_ > 0; }

private:
    const Job& job_;
    const TrainingDevice& device_;
    Parameters parameters_;
    std::unique_ptr<Model> model_;
    Optimizer optimizer_;
    Pass pass_;
    std::int64_t recomputedLayers_ = 0;
};

} // namespace stepscope::finetune
