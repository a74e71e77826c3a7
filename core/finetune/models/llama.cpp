#include "core/finetune/models/model.h"

#include <cctype>
#include <cmath>
#include <numbers>

namespace stepscope::finetune {
namespace {

struct LlamaLayer {
    bool frozen;
    std::string path;
    Norm attentionNorm;
    Linear query, key, value, attentionOutput;
    Norm feedForwardNorm;
    Linear gate, expand, contract;
    Norm queryNorm, keyNorm;
};

LlamaLayer makeLlamaLayer(const Scope& scope) {
    const Architecture& config = scope.architecture();
    const std::int64_t queries = config.heads * config.headWidth;
    const std::int64_t keys = config.keyValueHeads * config.headWidth;
    const LinearForm adapted{.bias = config.queryKeyValueBias, .adapted = true};
    const LinearForm feedForward{.bias = config.feedForwardBias};
    LlamaLayer layer{
        scope.frozen(),
        scope.path(),
        scope.rmsNorm("input_layernorm", config.width),
        scope.linear("self_attn.q_proj", config.width, queries, adapted),
        scope.linear("self_attn.k_proj", config.width, keys, {.bias = config.queryKeyValueBias}),
        scope.linear("self_attn.v_proj", config.width, keys, adapted),
        scope.linear("self_attn.o_proj", queries, config.width, {.bias = config.attentionOutputBias}),
        scope.rmsNorm("post_attention_layernorm", config.width),
        scope.linear("mlp.gate_proj", config.width, config.feedForward, feedForward),
        scope.linear("mlp.up_proj", config.width, config.feedForward, feedForward),
        scope.linear("mlp.down_proj", config.feedForward, config.width, feedForward)};
    if (config.queryKeyNorm) {
        layer.queryNorm = scope.rmsNorm("self_attn.q_norm", config.headWidth);
        layer.keyNorm = scope.rmsNorm("self_attn.k_norm", config.headWidth);
    }
    return layer;
}

/// Radians a position for each pair of a head's features.
Tensor rotaryFrequencies(const Rotary& rotary, std::int64_t headWidth) {
    const Tensor plain =
        (at::arange(0, headWidth, 2, at::kDouble) * (-std::log(rotary.base) / static_cast<double>(headWidth)))
            .exp();
    const Tensor turns = plain * (rotary.originalLength / (2 * std::numbers::pi));
    const Tensor kept = ((turns - rotary.lowFactor) / (rotary.highFactor - rotary.lowFactor)).clamp(0, 1);
    return (plain * (kept + (1 - kept) / rotary.factor)).to(at::kFloat);
}

/// Turns feature i of a head together with feature i + headWidth / 2.
struct RotaryEmbedding {
    Tensor cosine;
    Tensor signedSine;

    RotaryEmbedding(const Tensor& frequencies, std::int64_t length) {
        const Tensor angles = at::arange(length, frequencies.options()).unsqueeze(1) * frequencies;
        cosine = angles.cos().repeat({1, 2});
        signedSine = at::cat({-angles.sin(), angles.sin()}, 1);
    }

    Tensor operator()(const Tensor& heads) const {
        const std::vector<Tensor> halves = heads.chunk(2, -1);
        return (heads * cosine).addcmul(at::cat({halves[1], halves[0]}, -1), signedSine);
    }
};

class Llama final : public Model {
public:
    explicit Llama(const Scope& top)
        : config_(top.architecture()), activate_(activationNamed(config_.activation)) {
        const Scope root = top / "model";
        words_ = root.embeddings().table("embed_tokens", config_.vocabulary, config_.width);
        for (std::int64_t index = 0; index < config_.layers; ++index) {
            layers_.push_back(makeLlamaLayer(root.layer("layers", index)));
        }
        finalNorm_ = root.rmsNorm("norm", config_.width);
        output_.weight =
            config_.tiedOutput ? words_ : top.table("lm_head", config_.vocabulary, config_.width);
        frequencies_ = rotaryFrequencies(config_.rotary, config_.headWidth).to(words_.device());
    }

    [[nodiscard]] std::string className() const override {
        return static_cast<char>(std::toupper(config_.modelType.front())) + config_.modelType.substr(1) +
               "ForCausalLM";
    }

    Tensor loss(const Batch& batch, Pass& pass) const override {
        const RotaryEmbedding rotate(frequencies_, batch.shape.length);
        Attention attention{.causal = true,
                            .scale = 1 / std::sqrt(static_cast<double>(config_.headWidth)),
                            .dropout = config_.attentionDropout};
        if (config_.attentionWindow > 0 && config_.attentionWindow < batch.shape.length) {
            attention.bias =
                pass.prepareBias(causalBias(batch.shape.length, words_.device(), config_.attentionWindow));
            attention.causal = false;
        }
        Tensor hidden = embedWords(words_, batch.inputs, config_.tiedOutput, config_.padToken);
        for (const LlamaLayer& layer : layers_) {
            hidden = pass.tape.run(
                [&, rotate, attention](const Tensor& input) {
                    return decode(layer, input, rotate, attention, pass);
                },
                hidden, layer.frozen);
        }
        return meanLoss(output_(finalNorm_(hidden)), batch.labels);
    }

private:
    [[nodiscard]] Tensor decode(const LlamaLayer& layer, const Tensor& input, const RotaryEmbedding& rotate,
                                const Attention& attention, const Pass& pass) const {
        const ModuleRange range("DecoderLayer", layer.path);
        const Tensor normed = autocasted(layer.attentionNorm(input));
        const auto placed = [&](const Linear& project, const Norm& norm) {
            const Tensor heads = splitHeads(project(normed), config_.headWidth);
            return rotate(config_.queryKeyNorm ? norm(heads) : heads);
        };
        const Tensor hidden =
            input + layer.attentionOutput(
                        pass.attend(placed(layer.query, layer.queryNorm), placed(layer.key, layer.keyNorm),
                                    splitHeads(layer.value(normed), config_.headWidth), attention));
        const Tensor features = autocasted(layer.feedForwardNorm(hidden));
        return hidden + layer.contract(activate_(layer.gate(features)) * layer.expand(features));
    }

    Architecture config_;
    Activation activate_;
    Tensor words_, frequencies_;
    std::vector<LlamaLayer> layers_;
    Norm finalNorm_;
    Linear output_{.path = "lm_head"};
};

} // namespace

std::unique_ptr<Model> makeLlama(Parameters& parameters) {
    return std::make_unique<Llama>(Scope(parameters));
}

} // namespace stepscope::finetune
