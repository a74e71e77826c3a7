#pragma once

#include "core/finetune/models/parameters.h"

namespace stepscope::finetune {

class Model {
public:
    Model() = default;
    virtual ~Model() = default;
    Model(const Model&) = delete;
    Model& operator=(const Model&) = delete;

    /// The class of transformers that this computes the same as.
    [[nodiscard]] virtual std::string className() const = 0;
    virtual Tensor loss(const Batch& batch, Pass& pass) const = 0;
};

std::unique_ptr<Model> makeBertClassifier(Parameters& parameters); ///< DistilBERT too.
std::unique_ptr<Model> makeGpt2(Parameters& parameters);
std::unique_ptr<Model> makeT5(Parameters& parameters);
std::unique_ptr<Model> makeLlama(Parameters& parameters);

inline std::unique_ptr<Model> makeModel(Parameters& parameters) {
    switch (parameters.architecture().family) {
    case ModelFamily::Gpt2: return makeGpt2(parameters);
    case ModelFamily::T5: return makeT5(parameters);
    case ModelFamily::Llama: return makeLlama(parameters);
    default: return makeBertClassifier(parameters);
    }
}

} // namespace stepscope::finetune
