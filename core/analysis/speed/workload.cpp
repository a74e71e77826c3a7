#include "core/analysis/speed/workload.h"

#include "core/base/text.h"
#include "core/run/platform.h"

#include <algorithm>
#include <optional>

namespace stepscope {
namespace {

/// Walks a model as a forward pass would. The backward pass repeats a multiply once for each of its two
/// operands that needs a gradient, so each function takes and returns whether a value needs one.
class WorkCounter {
public:
    explicit WorkCounter(const Workload& work)
        : work_(work), model_(work.model), width_(static_cast<double>(model_.width)) {}

    WorkCount count() {
        trainable_ = work_.frozenLayers == 0 && !work_.adapters;
        const bool embedded =
            weights(static_cast<double>(model_.vocabulary + model_.positions + model_.tokenTypes) * width_);
        embeddingsTrain_ = embedded;
        if (isBert()) {
            norm(embedded, width_);
        }
        bool needsGrad = stack(0, model_.layers, work_.length, embedded, std::nullopt);
        if (model_.family == ModelFamily::T5) {
            needsGrad = stack(model_.layers, model_.decoderLayers, work_.targetLength, embedded, needsGrad);
        }
        head(needsGrad);
        return count_;
    }

private:
    [[nodiscard]] bool isBert() const {
        return model_.family == ModelFamily::Bert || model_.family == ModelFamily::DistilBert;
    }

    bool weights(double size) {
        count_.parameters += size;
        count_.trainableParameters += trainable_ ? size : 0;
        return trainable_;
    }

    bool multiply(double& total, double flops, bool left, bool right) {
        total += flops;
        count_.backwardFlops += flops * ((left ? 1 : 0) + (right ? 1 : 0));
        return left || right;
    }

    bool norm(bool needsGrad, double size) {
        const bool hasBias = isBert() || model_.family == ModelFamily::Gpt2;
        return weights(hasBias ? 2 * size : size) || needsGrad;
    }

    bool linear(bool needsGrad, double rows, double inputs, double outputs, bool bias) {
        const bool trains = weights((inputs + (bias ? 1 : 0)) * outputs);
        return multiply(inHead_ ? count_.headFlops : count_.layerFlops, 2 * rows * inputs * outputs,
                        needsGrad, trains);
    }

    bool adapter(bool needsGrad, double rows, double inputs, double outputs) {
        if (!adapting_) {
            return false;
        }
        const auto rank = static_cast<double>(work_.adapterRank);
        count_.parameters += rank * (inputs + outputs);
        count_.trainableParameters += rank * (inputs + outputs);
        multiply(count_.layerFlops, 2 * rows * inputs * rank, needsGrad, true);
        return multiply(count_.layerFlops, 2 * rows * rank * outputs, true, true);
    }

    bool attention(bool needsGrad, double length, bool sourceNeedsGrad, double sourceLength) {
        const auto inner = static_cast<double>(model_.heads * model_.headWidth);
        const auto shared = static_cast<double>(model_.keyValueHeads * model_.headWidth);
        const double rows = work_.samples * length;
        const double sourceRows = work_.samples * sourceLength;
        bool query = linear(needsGrad, rows, width_, inner, model_.queryKeyValueBias);
        bool key = linear(sourceNeedsGrad, sourceRows, width_, shared, model_.queryKeyValueBias);
        bool value = linear(sourceNeedsGrad, sourceRows, width_, shared, model_.queryKeyValueBias);
        if (model_.family == ModelFamily::Gpt2) {
            query = key = value = adapter(needsGrad, rows, width_, 3 * width_) || query;
        } else {
            query = adapter(needsGrad, rows, width_, inner) || query;
            value = adapter(sourceNeedsGrad, sourceRows, width_, shared) || value;
        }
        if (model_.queryKeyNorm) {
            weights(2 * static_cast<double>(model_.headWidth));
        }
        const double product = 2 * rows * sourceLength * inner;
        const bool scores = multiply(count_.attentionFlops, product, query, key);
        const bool mixed = multiply(count_.attentionFlops, product, scores, value);
        return linear(mixed, rows, inner, width_, model_.attentionOutputBias) || needsGrad;
    }

    bool feedForward(bool needsGrad, double length) {
        const double rows = work_.samples * length;
        const auto inner = static_cast<double>(model_.feedForward);
        if (model_.gatedFeedForward) {
            linear(needsGrad, rows, width_, inner, model_.feedForwardBias);
        }
        return linear(linear(needsGrad, rows, width_, inner, model_.feedForwardBias), rows, inner, width_,
                      model_.feedForwardBias);
    }

    /// `encoded` is set for a decoder that attends to an encoder.
    bool layer(bool needsGrad, double length, std::optional<bool> encoded) {
        const bool normed = norm(needsGrad, width_);
        // BERT's norms follow their blocks.
        const bool input = isBert() ? needsGrad : normed;
        needsGrad = attention(input, length, input, length);
        if (encoded) {
            needsGrad = attention(norm(needsGrad, width_), length, *encoded, work_.length);
        }
        return feedForward(norm(needsGrad, width_), length);
    }

    bool stack(std::int64_t depth, std::int64_t layers, double length, bool needsGrad,
               std::optional<bool> encoded) {
        for (std::int64_t index = 0; index < layers; ++index) {
            const bool frozen = depth + index < work_.frozenLayers;
            trainable_ = !frozen && !work_.adapters;
            adapting_ = !frozen && work_.adapters;
            if (index == 0) {
                weights(static_cast<double>(model_.relativeBuckets * model_.heads));
            }
            const double before = count_.forwardFlops();
            needsGrad = layer(needsGrad, length, encoded);
            count_.recomputedFlops += work_.checkpointing && needsGrad ? count_.forwardFlops() - before : 0;
        }
        trainable_ = !work_.adapters;
        return isBert() ? needsGrad : norm(needsGrad, width_);
    }

    void head(bool needsGrad) {
        const double tokens =
            work_.samples * (model_.family == ModelFamily::T5 ? work_.targetLength : work_.length);
        const auto labels = static_cast<double>(model_.labels);
        const auto vocabulary = static_cast<double>(model_.vocabulary);
        inHead_ = true;
        if (work_.head == ModelHead::Sequence && isBert()) {
            trainable_ = trainable_ || model_.family == ModelFamily::DistilBert;
            needsGrad = linear(needsGrad, work_.samples, width_, width_, true);
            trainable_ = true;
            linear(needsGrad, work_.samples, width_, labels, true);
        } else if (work_.head == ModelHead::Sequence || work_.head == ModelHead::Token) {
            trainable_ = true;
            linear(needsGrad, tokens, width_, labels, isBert());
        } else if (work_.head == ModelHead::Vocabulary) {
            if (isBert()) {
                needsGrad = norm(linear(needsGrad, tokens, width_, width_, true), width_);
                weights(vocabulary);
            }
            const bool trains = model_.tiedOutput ? embeddingsTrain_ : weights(vocabulary * width_);
            multiply(count_.headFlops, 2 * tokens * width_ * vocabulary, needsGrad, trains);
        }
    }

    const Workload& work_;
    const Architecture& model_;
    double width_;
    WorkCount count_;
    bool trainable_ = true;
    bool adapting_ = false;
    bool embeddingsTrain_ = true;
    bool inHead_ = false;
};

/// What one layer keeps for the backward pass, for one token.
double layerBytesPerToken(const Architecture& model, double valueBytes, double scoredLength) {
    const auto width = static_cast<double>(model.width);
    const double norms = 2 * width * (4 + valueBytes);
    const double attention = valueBytes * static_cast<double>(4 * model.heads * model.headWidth);
    const double feedForward =
        valueBytes * static_cast<double>(model.feedForward) * (model.gatedFeedForward ? 4 : 2);
    const double dropoutMasks = model.hiddenDropout > 0 ? 2 * width * valueBytes : 0;
    const double scoreBytes = 4 + (model.attentionDropout > 0 ? 2 * valueBytes : 0);
    return norms + attention + feedForward + dropoutMasks +
           scoredLength * static_cast<double>(model.heads) * scoreBytes;
}

} // namespace

ModelHead headOfClass(std::string_view className, ModelHead usual) {
    if (containsAny(className, {"ForSequenceClassification", "ForMultipleChoice"})) {
        return ModelHead::Sequence;
    }
    if (containsAny(className, {"ForTokenClassification", "ForQuestionAnswering"})) {
        return ModelHead::Token;
    }
    if (containsAny(className, {"LM", "ForConditionalGeneration", "ForPreTraining"})) {
        return ModelHead::Vocabulary;
    }
    return className.ends_with("Model") && !className.starts_with("Peft") ? ModelHead::None : usual;
}

ModelHead usualHead(const Architecture& architecture) {
    return taskOf(architecture) == Task::Classification ? ModelHead::Sequence : ModelHead::Vocabulary;
}

Workload workloadOf(const FinetuneSpec& spec, const Architecture& model) {
    return {.model = model,
            .head = usualHead(model),
            .samples = static_cast<double>(spec.batch * spec.gradAccum),
            .microBatches = static_cast<double>(spec.gradAccum),
            .length = static_cast<double>(spec.sequenceLength),
            .targetLength = model.decoderLayers > 0 ? static_cast<double>(spec.decoderLength()) : 0,
            .frozenLayers = spec.frozenLayers,
            .adapters = spec.loraRank > 0,
            .adapterRank = spec.loraRank,
            .checkpointing = spec.gradCheckpointing};
}

WorkCount countWork(const Workload& work) {
    return WorkCounter(work).count();
}

MemoryNeed estimateMemory(const Workload& work, const FinetuneSpec& spec, bool plainAttention) {
    const Architecture& model = work.model;
    const WorkCount count = countWork(work);
    const double valueBytes = isHalf(fromKey<Precision>(spec.precision).value_or(Precision::Fp32)) ? 2 : 4;
    const double batch = work.samples / work.microBatches;

    double kept = 0;
    double largestLayer = 0;
    const auto addLayers = [&](std::int64_t layers, double length, double scoredLength) {
        const double layer =
            batch * length * layerBytesPerToken(model, valueBytes, plainAttention ? scoredLength : 0);
        const double layerInput = batch * length * 4 * static_cast<double>(model.width);
        kept += static_cast<double>(layers) * (work.checkpointing ? layerInput : layer);
        largestLayer = std::max(largestLayer, layer);
    };
    addLayers(std::max<std::int64_t>(model.layers - work.frozenLayers, 0), work.length, work.length);
    addLayers(model.decoderLayers, work.targetLength, work.targetLength + work.length);

    // Log-probabilities, their gradient and the logits' gradient are all float32 at the same moment.
    const double predicted = model.decoderLayers > 0 ? work.targetLength : work.length;
    const double logits = work.head == ModelHead::Vocabulary
                              ? 12 * batch * predicted * static_cast<double>(model.vocabulary)
                              : 0;
    const double castWeights = valueBytes == 2 && !work.checkpointing ? 2 * count.parameters : 0;
    return {.state = 4 * count.parameters + (spec.optimizer == "adamw" ? 12 : 4) * count.trainableParameters,
            .activations = kept + std::max(largestLayer, logits) + castWeights};
}

} // namespace stepscope
