#include "core/finetune/models/model.h"

#include <cmath>

namespace stepscope::finetune {
namespace {

/// DistilBERT has BERT's layers under other names.
struct BertNames {
    const char* root;
    const char* layers;
    const char* query;
    const char* key;
    const char* value;
    const char* attentionOutput;
    const char* attentionNorm;
    const char* expand;
    const char* contract;
    const char* outputNorm;
};

constexpr BertNames bertNames{"bert",
                              "encoder.layer",
                              "attention.self.query",
                              "attention.self.key",
                              "attention.self.value",
                              "attention.output.dense",
                              "attention.output.LayerNorm",
                              "intermediate.dense",
                              "output.dense",
                              "output.LayerNorm"};
constexpr BertNames distilBertNames{
    "distilbert",        "transformer.layer", "attention.q_lin", "attention.k_lin", "attention.v_lin",
    "attention.out_lin", "sa_layer_norm",     "ffn.lin1",        "ffn.lin2",        "output_layer_norm"};

struct BertLayer {
    bool frozen;
    std::string path;
    Linear query, key, value, attentionOutput;
    Norm attentionNorm;
    Linear expand, contract;
    Norm outputNorm;
};

BertLayer makeBertLayer(const Scope& scope, const BertNames& names) {
    const std::int64_t width = scope.architecture().width;
    const std::int64_t inner = scope.architecture().feedForward;
    return {scope.frozen(),
            scope.path(),
            scope.linear(names.query, width, width, {.adapted = true}),
            scope.linear(names.key, width, width),
            scope.linear(names.value, width, width, {.adapted = true}),
            scope.linear(names.attentionOutput, width, width),
            scope.layerNorm(names.attentionNorm),
            scope.linear(names.expand, width, inner),
            scope.linear(names.contract, inner, width),
            scope.layerNorm(names.outputNorm)};
}

class BertClassifier final : public Model {
public:
    explicit BertClassifier(const Scope& top)
        : config_(top.architecture()), distilled_(config_.family == ModelFamily::DistilBert),
          activate_(activationNamed(config_.activation)) {
        const BertNames& names = distilled_ ? distilBertNames : bertNames;
        const Scope root = top / names.root;
        const Scope embeddings = root.embeddings() / "embeddings";
        words_ = embeddings.table("word_embeddings", config_.vocabulary, config_.width);
        positions_ = embeddings.table("position_embeddings", config_.positions, config_.width);
        if (!distilled_) {
            tokenTypes_ = embeddings.table("token_type_embeddings", config_.tokenTypes, config_.width);
        }
        embeddingNorm_ = embeddings.layerNorm("LayerNorm");
        for (std::int64_t index = 0; index < config_.layers; ++index) {
            layers_.push_back(makeBertLayer(root.layer(names.layers, index), names));
        }
        pooler_ = distilled_ ? top.head().linear("pre_classifier", config_.width, config_.width)
                             : root.optional().linear("pooler.dense", config_.width, config_.width);
        classifier_ = top.head().linear("classifier", config_.width, config_.labels);
    }

    [[nodiscard]] std::string className() const override {
        return distilled_ ? "DistilBertForSequenceClassification" : "BertForSequenceClassification";
    }

    Tensor loss(const Batch& batch, Pass& pass) const override {
        Tensor hidden = embed(batch, pass);
        const Attention attention{.bias = pass.prepareBias(batch.padding),
                                  .scale = 1 / std::sqrt(static_cast<double>(config_.headWidth)),
                                  .dropout = config_.attentionDropout};
        for (const BertLayer& layer : layers_) {
            hidden = pass.tape.run(
                [&, attention](const Tensor& input) { return encode(layer, input, attention, pass); }, hidden,
                layer.frozen);
        }
        const Tensor pooled = pooler_(hidden.select(1, 0));
        return meanLoss(
            classifier_(pass.dropout(distilled_ ? pooled.relu() : pooled.tanh(), config_.classifierDropout)),
            batch.labels);
    }

private:
    [[nodiscard]] Tensor embed(const Batch& batch, const Pass& pass) const {
        const ModuleRange range("Embeddings", distilled_ ? "distilbert.embeddings" : "bert.embeddings");
        Tensor places = positions_.slice(0, 0, batch.shape.length);
        if (tokenTypes_.defined()) {
            places = places + tokenTypes_.select(0, 0);
        }
        return pass.dropout(embeddingNorm_(at::embedding(words_, batch.inputs, config_.padToken) + places),
                            config_.hiddenDropout);
    }

    [[nodiscard]] Tensor encode(const BertLayer& layer, const Tensor& input, const Attention& attention,
                                const Pass& pass) const {
        const ModuleRange range("EncoderLayer", layer.path);
        const Tensor features = autocasted(input);
        const auto heads = [&](const Linear& project) {
            return splitHeads(project(features), config_.headWidth);
        };
        const Tensor mixed = layer.attentionOutput(
            pass.attend(heads(layer.query), heads(layer.key), heads(layer.value), attention));
        const Tensor hidden =
            layer.attentionNorm(input + pass.dropout(mixed, distilled_ ? 0 : config_.hiddenDropout));
        return layer.outputNorm(
            hidden + pass.dropout(layer.contract(activate_(layer.expand(hidden))), config_.hiddenDropout));
    }

    Architecture config_;
    bool distilled_;
    Activation activate_;
    Tensor words_, positions_, tokenTypes_;
    Norm embeddingNorm_;
    std::vector<BertLayer> layers_;
    Linear pooler_, classifier_;
};

} // namespace

std::unique_ptr<Model> makeBertClassifier(Parameters& parameters) {
    return std::make_unique<BertClassifier>(Scope(parameters));
}

} // namespace stepscope::finetune
