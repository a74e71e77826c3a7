#pragma once

#include "core/base/enum_names.h"
#include "core/base/error.h"

#include <cstdint>
#include <string>

// Standard library only: the worker builds its model from this, and the FLOP count reads it too.
namespace stepscope {

/// Llama stands for every decoder of its layout: Mistral, Qwen2 and Qwen3 too.
enum class ModelFamily { DistilBert, Bert, Gpt2, T5, Llama };

template <>
inline constexpr std::array<EnumName, 5> enumNames<ModelFamily>{{
    {"distilbert", "DistilBERT"},
    {"bert", "BERT"},
    {"gpt2", "GPT-2"},
    {"t5", "T5"},
    {"llama", "Llama/Qwen"},
}};

/// What a family is fine-tuned to do.
enum class Task { Classification, Causal, SequenceToSequence };

template <>
inline constexpr std::array<EnumName, 3> enumNames<Task>{{
    {"classification", "Classification"},
    {"causal", "Causal language modelling"},
    {"seq2seq", "Sequence to sequence"},
}};

/// Rotary position embeddings. Waves longer than originalLength / lowFactor are stretched by `factor`,
/// those shorter than originalLength / highFactor are kept, and without an originalLength all are stretched.
struct Rotary {
    double base = 10000;
    double factor = 1;
    double lowFactor = 1;
    double highFactor = 4;
    double originalLength = 0;
};

/// A config.json, with the same field names for every model family. Missing keys have transformers' defaults.
struct Architecture {
    ModelFamily family = ModelFamily::Bert;
    std::string modelType; ///< As transformers names it, such as "qwen3".
    std::string className; ///< The first of "architectures"; may be empty.
    std::int64_t vocabulary = 0;
    std::int64_t width = 0;
    std::int64_t layers = 0;
    std::int64_t decoderLayers = 0; ///< Of an encoder-decoder model.
    std::int64_t heads = 0;
    std::int64_t keyValueHeads = 0;
    std::int64_t headWidth = 0;
    std::int64_t feedForward = 0;
    std::int64_t positions = 0; ///< Learned position embeddings; 0 where length is not limited by them.
    std::int64_t tokenTypes = 0;
    std::int64_t relativeBuckets = 0;
    std::int64_t relativeDistance = 0;
    std::int64_t attentionWindow = 0; ///< 0 where attention reaches every earlier token.
    std::int64_t labels = 2;
    std::int64_t padToken = 0; ///< Negative where there is none.
    std::int64_t decoderStartToken = 0;
    bool gatedFeedForward = false;
    bool tiedOutput = true;
    bool queryKeyValueBias = true;
    bool attentionOutputBias = true;
    bool feedForwardBias = true;
    bool queryKeyNorm = false;
    bool scaledAttention = true;
    bool attentionScaledByDepth = false;
    bool scaledOutput = false;
    Rotary rotary;
    std::string activation;
    double normEpsilon = 1e-12;
    double initializerRange = 0.02;
    double hiddenDropout = 0;
    double attentionDropout = 0;
    double embeddingDropout = 0;
    double classifierDropout = 0;
    std::string missingFromWorker; ///< What the LibTorch worker lacks to train this model, if anything.
};

/// The config is valid, but its model type belongs to none of the known families.
class UnknownModelType : public Error {
public:
    using Error::Error;
};

/// Throws Error, which starts with `source`.
Architecture parseArchitecture(std::string_view configJson, const std::string& source);

Task taskOf(const Architecture& architecture);

} // namespace stepscope
