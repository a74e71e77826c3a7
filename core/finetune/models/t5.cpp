#include "core/finetune/models/model.h"

#include <cmath>

namespace stepscope::finetune {
namespace {

struct T5Attention {
    Norm norm;
    Linear query, key, value, output;
};

struct T5Layer {
    bool frozen = false;
    std::string path;
    T5Attention self;
    T5Attention cross; ///< The decoder's only.
    Norm feedForwardNorm;
    Linear expand, gated, contract;
};

struct T5Stack {
    bool decoder = false;
    Tensor distanceBias;
    std::vector<T5Layer> layers;
    Norm finalNorm;
    mutable Tensor buckets; ///< For the longest input so far.
};

LinearForm t5Form(const Architecture& config, std::int64_t fanIn, bool adapted = false) {
    return {.bias = false,
            .adapted = adapted,
            .deviation = config.initializerRange / std::sqrt(static_cast<double>(fanIn))};
}

T5Attention makeT5Attention(const Scope& scope, const std::string& name) {
    const Architecture& config = scope.architecture();
    const Scope part = scope / name;
    const std::int64_t inner = config.heads * config.headWidth;
    return {scope.rmsNorm("layer_norm", config.width),
            part.linear("q", config.width, inner, t5Form(config, config.width * config.headWidth, true)),
            part.linear("k", config.width, inner, t5Form(config, config.width)),
            part.linear("v", config.width, inner, t5Form(config, config.width, true)),
            part.linear("o", inner, config.width, t5Form(config, inner))};
}

T5Layer makeT5Layer(const Scope& scope, bool decoder) {
    const Architecture& config = scope.architecture();
    T5Layer layer{.frozen = scope.frozen(),
                  .path = scope.path(),
                  .self = makeT5Attention(scope / "layer.0", "SelfAttention")};
    if (decoder) {
        layer.cross = makeT5Attention(scope / "layer.1", "EncDecAttention");
    }
    const Scope last = scope / (decoder ? "layer.2" : "layer.1");
    const Scope dense = last / "DenseReluDense";
    const LinearForm widening = t5Form(config, config.width);
    layer.feedForwardNorm = last.rmsNorm("layer_norm", config.width);
    layer.expand =
        dense.linear(config.gatedFeedForward ? "wi_0" : "wi", config.width, config.feedForward, widening);
    if (config.gatedFeedForward) {
        layer.gated = dense.linear("wi_1", config.width, config.feedForward, widening);
    }
    layer.contract = dense.linear("wo", config.feedForward, config.width, t5Form(config, config.feedForward));
    return layer;
}

T5Stack makeT5Stack(const Scope& scope, bool decoder) {
    const Architecture& config = scope.architecture();
    const std::int64_t depth = decoder ? config.layers : 0;
    T5Stack stack{.decoder = decoder};
    stack.distanceBias = scope.layer("block", 0, depth)
                             .table("layer.0.SelfAttention.relative_attention_bias", config.relativeBuckets,
                                    config.heads, t5Form(config, config.width).deviation);
    for (std::int64_t index = 0; index < (decoder ? config.decoderLayers : config.layers); ++index) {
        stack.layers.push_back(makeT5Layer(scope.layer("block", index, depth), decoder));
    }
    stack.finalNorm = scope.rmsNorm("final_layer_norm", config.width);
    return stack;
}

/// Near positions have a bucket each and far ones share buckets that widen geometrically. The encoder
/// gives half of them to each direction.
Tensor distanceBuckets(const Architecture& config, std::int64_t length, bool decoder, at::Device device) {
    const Tensor positions = at::arange(length, at::TensorOptions(device).dtype(at::kLong));
    const Tensor behind = positions.unsqueeze(1) - positions;
    const Tensor distance = decoder ? behind.clamp_min(0) : behind.abs();
    const std::int64_t buckets = decoder ? config.relativeBuckets : config.relativeBuckets / 2;
    const std::int64_t exact = buckets / 2;
    const double range = std::log(static_cast<double>(config.relativeDistance) / static_cast<double>(exact));
    const Tensor far =
        ((distance.clamp_min(1).to(at::kFloat) / exact).log() / range * (buckets - exact)).to(at::kLong) +
        exact;
    const Tensor bucket = at::where(distance < exact, distance, far.clamp_max(buckets - 1));
    return decoder ? bucket : bucket + (behind < 0) * buckets;
}

class T5 final : public Model {
public:
    explicit T5(Parameters& parameters)
        : config_(parameters.architecture()), activate_(activationNamed(config_.activation)) {
        const Scope top(parameters);
        words_ = top.embeddings().table("shared", config_.vocabulary, config_.width);
        encoder_ = makeT5Stack(top / "encoder", false);
        decoder_ = makeT5Stack(top / "decoder", true);
        // From version 5, transformers calls every T5 tied, yet keeps an output matrix that a checkpoint has.
        const bool ownOutput = !config_.scaledOutput && parameters.stored("lm_head.weight");
        output_.weight = ownOutput ? top.table("lm_head", config_.vocabulary, config_.width) : words_;
    }

    [[nodiscard]] std::string className() const override { return "T5ForConditionalGeneration"; }

    Tensor loss(const Batch& batch, Pass& pass) const override {
        const Tensor encoded = pass.tape.share(runStack(encoder_, batch.inputs, {}, batch.padding, pass));
        Tensor decoded =
            runStack(decoder_, batch.decoderInputs, encoded, pass.prepareBias(batch.padding), pass);
        if (config_.scaledOutput) {
            decoded = decoded / std::sqrt(static_cast<double>(config_.width));
        }
        return meanLoss(output_(decoded), batch.labels);
    }

private:
    Tensor runStack(const T5Stack& stack, const Tensor& tokens, const Tensor& encoded, const Tensor& padding,
                    Pass& pass) const {
        const std::int64_t length = tokens.size(1);
        if (!stack.buckets.defined() || stack.buckets.size(0) < length) {
            stack.buckets = distanceBuckets(config_, length, stack.decoder, tokens.device());
        }
        Tensor bias = at::embedding(stack.distanceBias, stack.buckets.slice(0, 0, length).slice(1, 0, length))
                          .permute({2, 0, 1})
                          .unsqueeze(0)
                          .contiguous();
        if (const Tensor mask = stack.decoder ? causalBias(length, tokens.device()) : padding;
            mask.defined()) {
            bias = bias + mask;
        }
        bias = pass.tape.share(pass.prepareBias(bias));
        Tensor hidden = pass.dropout(at::embedding(words_, tokens), config_.hiddenDropout);
        for (const T5Layer& layer : stack.layers) {
            const auto compute = [&, bias, encoded, padding](const Tensor& input) {
                const ModuleRange range("T5Block", layer.path);
                const Tensor mixed = attend(layer.self, input, {}, bias, pass);
                return feedForward(
                    layer, stack.decoder ? attend(layer.cross, mixed, encoded, padding, pass) : mixed, pass);
            };
            hidden = pass.tape.run(compute, hidden, layer.frozen);
        }
        return pass.dropout(stack.finalNorm(hidden), config_.hiddenDropout);
    }

    /// Attends to `encoded` where that is defined, else to the input itself.
    [[nodiscard]] Tensor attend(const T5Attention& block, const Tensor& input, const Tensor& encoded,
                                const Tensor& bias, const Pass& pass) const {
        const Tensor normed = autocasted(block.norm(input));
        const Tensor source = encoded.defined() ? autocasted(encoded) : normed;
        const Tensor mixed = pass.attend(splitHeads(block.query(normed), config_.headWidth),
                                         splitHeads(block.key(source), config_.headWidth),
                                         splitHeads(block.value(source), config_.headWidth),
                                         {.bias = bias, .dropout = config_.attentionDropout});
        return input + pass.dropout(block.output(mixed), config_.hiddenDropout);
    }

    [[nodiscard]] Tensor feedForward(const T5Layer& layer, const Tensor& input, const Pass& pass) const {
        const Tensor normed = autocasted(layer.feedForwardNorm(input));
        Tensor features = activate_(layer.expand(normed));
        if (config_.gatedFeedForward) {
            features = features * layer.gated(normed);
        }
        return input + pass.dropout(layer.contract(pass.dropout(features, config_.hiddenDropout)),
                                    config_.hiddenDropout);
    }

    Architecture config_;
    Activation activate_;
    Tensor words_;
    T5Stack encoder_, decoder_;
    Linear output_{.path = "lm_head"};
};

} // namespace

std::unique_ptr<Model> makeT5(Parameters& parameters) {
    return std::make_unique<T5>(parameters);
}

} // namespace stepscope::finetune
