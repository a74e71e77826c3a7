#pragma once

#include "core/finetune/models/blocks.h"
#include "core/finetune/models/checkpoint.h"

namespace stepscope::finetune {

/// A model's weights under the names that transformers gives them.
class Parameters {
public:
    Parameters(const Job& job, at::Device device);

    [[nodiscard]] const Architecture& architecture() const { return job_.architecture; }
    [[nodiscard]] bool stored(const std::string& name) const { return checkpoint_ && checkpoint_->has(name); }

    /// Adapters included.
    [[nodiscard]] const std::vector<std::pair<std::string, Tensor>>& all() const { return all_; }
    [[nodiscard]] std::vector<Tensor> trainable() const;
    /// Leading layers with nothing to train.
    [[nodiscard]] std::int64_t frozenLayers() const { return job_.spec.frozenLayers; }
    [[nodiscard]] bool hasAdapters() const { return !adapted_.empty(); }

    /// The whole model, with adapters merged in, as transformers loads it.
    void saveModel(const std::filesystem::path& file) const;
    /// Only what training changes where there are adapters; else the whole model.
    void saveCheckpoint(const std::filesystem::path& file) const;

private:
    friend class Scope;

    const Job& job_;
    at::Device device_;
    std::optional<Checkpoint> checkpoint_;
    std::vector<std::pair<std::string, Tensor>> all_;
    std::map<std::string, Linear> adapted_; ///< By the weight's name.
};

struct LinearForm {
    bool bias = true;
    bool adapted = false; ///< Whether LoRA applies to it.
    bool transposed = false;
    double deviation = 0; ///< Of new weights; 0 for the configuration's.
};

/// A module's name prefix. It creates that module's weights, from the checkpoint if any, else at random.
class Scope {
public:
    explicit Scope(Parameters& parameters);

    Scope operator/(const std::string& name) const;
    /// Frozen as soon as any layer is.
    [[nodiscard]] Scope embeddings() const;
    /// The part `name`.`index`. `depth` counts the layers before this stack.
    [[nodiscard]] Scope layer(const std::string& name, std::int64_t index, std::int64_t depth = 0) const;
    /// A part that a checkpoint may lack, or have in another size.
    [[nodiscard]] Scope optional() const;
    /// An optional part that trains beside adapters too.
    [[nodiscard]] Scope head() const;

    [[nodiscard]] const Architecture& architecture() const { return parameters_->architecture(); }
    [[nodiscard]] bool frozen() const { return frozen_; }
    [[nodiscard]] std::string path() const { return prefix_.substr(0, prefix_.size() - 1); }

    [[nodiscard]] Linear linear(const std::string& name, std::int64_t inputs, std::int64_t outputs,
                                const LinearForm& form = {}) const;
    [[nodiscard]] Tensor table(const std::string& name, std::int64_t rows, std::int64_t width,
                               double deviation = 0) const;
    [[nodiscard]] Norm layerNorm(const std::string& name) const;
    [[nodiscard]] Norm rmsNorm(const std::string& name, std::int64_t width) const;

private:
    [[nodiscard]] Tensor load(const std::string& name, at::IntArrayRef shape) const;
    /// New values are normal, or constant where `deviation` is 0.
    [[nodiscard]] Tensor weight(const std::string& name, at::IntArrayRef shape, double mean,
                                double deviation) const;
    [[nodiscard]] Tensor keep(const std::string& name, const Tensor& value, bool trainable) const;

    Parameters* parameters_;
    std::string prefix_;
    bool frozen_ = false;
    bool optional_ = false;
    bool head_ = false;
};

} // namespace stepscope::finetune
