#include "core/finetune/models/model.h"

#include <cmath>

namespace stepscope::finetune {
namespace {

struct Gpt2Layer {
    bool frozen;
    std::string path;
    double attentionScale;
    Norm attentionNorm;
    Linear queryKeyValue, attentionOutput;
    Norm feedForwardNorm;
    Linear expand, contract;
};

Gpt2Layer makeGpt2Layer(const Scope& scope, std::int64_t index) {
    const Architecture& config = scope.architecture();
    const double byWidth = config.scaledAttention ? std::sqrt(static_cast<double>(config.headWidth)) : 1;
    const double byDepth = config.attentionScaledByDepth ? static_cast<double>(index + 1) : 1;
    const LinearForm residual{.transposed = true,
                              .deviation = config.initializerRange /
                                           std::sqrt(2 * static_cast<double>(config.layers))};
    return {
        scope.frozen(),
        scope.path(),
        1 / (byWidth * byDepth),
        scope.layerNorm("ln_1"),
        scope.linear("attn.c_attn", config.width, 3 * config.width, {.adapted = true, .transposed = true}),
        scope.linear("attn.c_proj", config.width, config.width, residual),
        scope.layerNorm("ln_2"),
        scope.linear("mlp.c_fc", config.width, config.feedForward, {.transposed = true}),
        scope.linear("mlp.c_proj", config.feedForward, config.width, residual)};
}

class Gpt2 final : public Model {
public:
    explicit Gpt2(const Scope& top)
        : config_(top.architecture()), activate_(activationNamed(config_.activation)) {
        const Scope root = top / "transformer";
        words_ = root.embeddings().table("wte", config_.vocabulary, config_.width);
        positions_ = root.embeddings().table("wpe", config_.positions, config_.width);
        for (std::int64_t index = 0; index < config_.layers; ++index) {
            layers_.push_back(makeGpt2Layer(root.layer("h", index), index));
        }
        finalNorm_ = root.layerNorm("ln_f");
        output_.weight =
            config_.tiedOutput ? words_ : top.table("lm_head", config_.vocabulary, config_.width);
    }

    [[nodiscard]] std::string className() const override { return "GPT2LMHeadModel"; }

    // Padding is on the right, where causal attention already hides it from every real token.
    Tensor loss(const Batch& batch, Pass& pass) const override {
        Tensor hidden = pass.dropout(embedWords(words_, batch.inputs, config_.tiedOutput) +
                                         positions_.slice(0, 0, batch.shape.length),
                                     config_.embeddingDropout);
        for (const Gpt2Layer& layer : layers_) {
            hidden = pass.tape.run([&](const Tensor& input) { return decode(layer, input, pass); }, hidden,
                                   layer.frozen);
        }
        return meanLoss(output_(finalNorm_(hidden)), batch.labels);
    }

private:
    [[nodiscard]] Tensor decode(const Gpt2Layer& layer, const Tensor& input, const Pass& pass) const {
        const ModuleRange range("DecoderLayer", layer.path);
        const std::vector<Tensor> parts = layer.queryKeyValue(layer.attentionNorm(input)).chunk(3, -1);
        const auto heads = [&](std::size_t part) { return splitHeads(parts[part], config_.headWidth); };
        const Tensor mixed =
            pass.attend(heads(0), heads(1), heads(2),
                        {.causal = true, .scale = layer.attentionScale, .dropout = config_.attentionDropout});
        const Tensor hidden = input + pass.dropout(layer.attentionOutput(mixed), config_.hiddenDropout);
        return hidden + pass.dropout(layer.contract(activate_(layer.expand(layer.feedForwardNorm(hidden)))),
                                     config_.hiddenDropout);
    }

    Architecture config_;
    Activation activate_;
    Tensor words_, positions_;
    std::vector<Gpt2Layer> layers_;
    Norm finalNorm_;
    Linear output_{.path = "lm_head"};
};

} // namespace

std::unique_ptr<Model> makeGpt2(Parameters& parameters) {
    return std::make_unique<Gpt2>(Scope(parameters));
}

} // namespace stepscope::finetune
