#pragma once

#include "core/spec/architecture.h"
#include "core/spec/finetune_spec.h"

namespace stepscope {

/// What sits on top of a model's layers.
enum class ModelHead { None, Sequence, Token, Vocabulary };

/// By a class name of transformers, such as BertForMaskedLM; `usual` where the name says nothing.
ModelHead headOfClass(std::string_view className, ModelHead usual);
ModelHead usualHead(const Architecture& architecture);

/// One step's work on one device.
struct Workload {
    Architecture model;
    ModelHead head = ModelHead::None;
    double samples = 0;
    double microBatches = 1;
    double length = 0; ///< Padding included, like targetLength.
    double targetLength = 0;
    std::int64_t frozenLayers = 0;
    bool adapters = false;
    std::int64_t adapterRank = 0; ///< 0 where it is not known; their own work is then left out.
    bool checkpointing = false;
};

Workload workloadOf(const FinetuneSpec& spec, const Architecture& model);

/// FLOPs are those of matrix multiplies, two for each multiply-add, as PyTorch's FLOP counter has them.
struct WorkCount {
    double parameters = 0;
    double trainableParameters = 0;
    double layerFlops = 0; ///< This and the next two make up the forward pass.
    double attentionFlops = 0;
    double headFlops = 0;
    double backwardFlops = 0;
    double recomputedFlops = 0;

    [[nodiscard]] double forwardFlops() const { return layerFlops + attentionFlops + headFlops; }
    [[nodiscard]] double flops() const { return forwardFlops() + backwardFlops + recomputedFlops; }
};

WorkCount countWork(const Workload& work);

struct MemoryNeed {
    double state = 0; ///< Weights, gradients and the optimizer's.
    double activations = 0;

    [[nodiscard]] double total() const { return state + activations; }
};

/// An estimate in bytes, with float32 master weights. Plain attention keeps its scores for the backward pass.
MemoryNeed estimateMemory(const Workload& work, const FinetuneSpec& spec, bool plainAttention);

} // namespace stepscope
