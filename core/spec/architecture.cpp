#include "core/spec/architecture.h"

#include "core/base/small_json.h"
#include "core/base/text.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>

namespace stepscope {
namespace {

/// Typed access to a config's keys. A key may have aliases, of which the first present counts.
class ConfigReader {
public:
    using Keys = std::initializer_list<const char*>;

    ConfigReader(SmallJson root, std::string source) : root_(std::move(root)), source_(std::move(source)) {}

    [[nodiscard]] ConfigReader child(std::string_view key) const { return {at(key), source_}; }
    /// Present and null, which switches some features off.
    [[nodiscard]] bool isNull(std::string_view key) const { return !has(key) && at(key).key == key; }
    [[nodiscard]] const SmallJson& at(std::string_view key) const { return root_[key]; }
    [[nodiscard]] bool has(std::string_view key) const { return at(key).kind != SmallJson::Kind::Null; }
    [[noreturn]] void fail(const std::string& cause) const { throw Error(source_ + ": " + cause + "."); }

    [[nodiscard]] std::int64_t count(Keys keys, std::int64_t fallback) const {
        constexpr double maxCount = 1e8;
        const auto* key = std::ranges::find_if(keys, [&](const char* name) { return has(name); });
        if (key == keys.end()) {
            return fallback;
        }
        const double value = number(*key, 0);
        if (value < 1 || value > maxCount || value != std::floor(value)) {
            fail(std::string(*key) + " must be a whole number from 1 to 100,000,000");
        }
        return static_cast<std::int64_t>(value);
    }

    [[nodiscard]] double number(const std::string& key, double fallback) const {
        if (has(key) && (at(key).kind != SmallJson::Kind::Number || !std::isfinite(at(key).number))) {
            fail(key + " must be a number");
        }
        return has(key) ? at(key).number : fallback;
    }

    [[nodiscard]] std::int64_t token(const std::string& key, std::int64_t fallback) const {
        return static_cast<std::int64_t>(std::clamp(number(key, static_cast<double>(fallback)), -1.0, 1e8));
    }

    [[nodiscard]] bool flag(std::string_view key, bool fallback) const {
        return has(key) ? at(key).number != 0 : fallback;
    }

    [[nodiscard]] std::string text(std::string_view key, const std::string& fallback) const {
        return has(key) ? at(key).text : fallback;
    }

private:
    SmallJson root_;
    std::string source_;
};

std::string firstClassName(const ConfigReader& config) {
    const std::vector<SmallJson>& names = config.at("architectures").items;
    return names.empty() ? "" : names.front().text;
}

/// Old and hand-written configs have no model_type.
std::string modelTypeOf(const ConfigReader& config) {
    if (config.has("model_type")) {
        return config.text("model_type", "");
    }
    const std::string name = lowercase(firstClassName(config));
    for (const char* type : {"distilbert", "bert", "gpt2", "t5", "llama", "mistral", "qwen2", "qwen3"}) {
        for (const char* role : {"for", "model", "lmhead", "with"}) {
            if (name.starts_with(std::string(type) + role)) {
                return type;
            }
        }
    }
    if (!name.empty()) {
        return firstClassName(config);
    }
    for (const auto& [key, type] : {std::pair{"n_embd", "gpt2"},
                                    {"n_layer", "gpt2"},
                                    {"d_kv", "t5"},
                                    {"dim", "distilbert"},
                                    {"num_key_value_heads", "llama"},
                                    {"rms_norm_eps", "llama"},
                                    {"hidden_size", "bert"}}) {
        if (config.has(key)) {
            return type;
        }
    }
    config.fail("it has no model_type, so it is not a model's config.json");
}

void splitWidthIntoHeads(const ConfigReader& config, Architecture& model) {
    if (model.width % model.heads != 0) {
        config.fail("the width, " + std::to_string(model.width) + ", is not a multiple of the " +
                    std::to_string(model.heads) + " attention heads");
    }
    model.keyValueHeads = model.heads;
    model.headWidth = model.width / model.heads;
}

void readDistilBert(const ConfigReader& config, Architecture& model) {
    model.family = ModelFamily::DistilBert;
    model.vocabulary = config.count({"vocab_size"}, 30522);
    model.width = config.count({"hidden_size", "dim"}, 768);
    model.layers = config.count({"num_hidden_layers", "n_layers"}, 6);
    model.heads = config.count({"num_attention_heads", "n_heads"}, 12);
    model.feedForward = config.count({"hidden_dim"}, 3072);
    model.positions = config.count({"max_position_embeddings"}, 512);
    model.activation = config.text("activation", "gelu");
    model.hiddenDropout = config.number("dropout", 0.1);
    model.attentionDropout = config.number("attention_dropout", 0.1);
    model.classifierDropout = config.number("seq_classif_dropout", 0.2);
    splitWidthIntoHeads(config, model);
}

void readBert(const ConfigReader& config, Architecture& model) {
    model.family = ModelFamily::Bert;
    model.vocabulary = config.count({"vocab_size"}, model.modelType == "roberta" ? 50265 : 30522);
    model.width = config.count({"hidden_size"}, 768);
    model.layers = config.count({"num_hidden_layers"}, 12);
    model.heads = config.count({"num_attention_heads"}, 12);
    model.feedForward = config.count({"intermediate_size"}, 3072);
    model.positions = config.count({"max_position_embeddings"}, 512);
    model.tokenTypes = config.count({"type_vocab_size"}, 2);
    model.activation = config.text("hidden_act", "gelu");
    model.normEpsilon = config.number("layer_norm_eps", 1e-12);
    model.hiddenDropout = config.number("hidden_dropout_prob", 0.1);
    model.attentionDropout = config.number("attention_probs_dropout_prob", 0.1);
    model.classifierDropout = config.number("classifier_dropout", model.hiddenDropout);
    if (config.flag("is_decoder", false) ||
        config.text("position_embedding_type", "absolute") != "absolute") {
        model.missingFromWorker = "BERT as a decoder or with relative positions";
    } else if (model.modelType != "bert") {
        model.missingFromWorker = "the model type '" + model.modelType + "'";
    }
    splitWidthIntoHeads(config, model);
}

void readGpt2(const ConfigReader& config, Architecture& model) {
    model.family = ModelFamily::Gpt2;
    model.vocabulary = config.count({"vocab_size"}, 50257);
    model.width = config.count({"hidden_size", "n_embd"}, 768);
    model.layers = config.count({"num_hidden_layers", "n_layer"}, 12);
    model.heads = config.count({"num_attention_heads", "n_head"}, 12);
    model.feedForward = config.count({"n_inner"}, 4 * model.width);
    model.positions = config.count({"max_position_embeddings", "n_positions"}, 1024);
    model.activation = config.text("activation_function", "gelu_new");
    model.normEpsilon = config.number("layer_norm_epsilon", 1e-5);
    model.hiddenDropout = config.number("resid_pdrop", 0.1);
    model.attentionDropout = config.number("attn_pdrop", 0.1);
    model.embeddingDropout = config.number("embd_pdrop", 0.1);
    model.scaledAttention = config.flag("scale_attn_weights", true);
    model.attentionScaledByDepth = config.flag("scale_attn_by_inverse_layer_idx", false);
    if (config.flag("add_cross_attention", false)) {
        model.missingFromWorker = "GPT-2 with cross-attention";
    }
    splitWidthIntoHeads(config, model);
}

void readT5(const ConfigReader& config, Architecture& model) {
    const bool multilingual = model.modelType == "mt5";
    model.family = ModelFamily::T5;
    model.vocabulary = config.count({"vocab_size"}, multilingual ? 250112 : 32128);
    model.width = config.count({"d_model", "hidden_size"}, 512);
    model.layers = config.count({"num_layers", "num_hidden_layers"}, multilingual ? 8 : 6);
    model.decoderLayers = config.count({"num_decoder_layers"}, model.layers);
    model.heads = config.count({"num_heads", "num_attention_heads"}, multilingual ? 6 : 8);
    model.keyValueHeads = model.heads;
    model.headWidth = config.count({"d_kv"}, 64);
    model.feedForward = config.count({"d_ff"}, multilingual ? 1024 : 2048);
    model.relativeBuckets = config.count({"relative_attention_num_buckets"}, 32);
    model.relativeDistance = config.count({"relative_attention_max_distance"}, 128);
    const std::string block = config.text("feed_forward_proj", multilingual ? "gated-gelu" : "relu");
    model.gatedFeedForward = block.starts_with("gated-");
    model.activation = block == "gated-gelu" ? "gelu_new" : block.substr(block.find('-') + 1);
    model.normEpsilon = config.number("layer_norm_epsilon", 1e-6);
    model.initializerRange = config.number("initializer_factor", 1);
    model.hiddenDropout = model.attentionDropout = config.number("dropout_rate", 0.1);
    model.decoderStartToken = config.token("decoder_start_token_id", model.padToken);
    model.scaledOutput = config.flag("scale_decoder_outputs", model.tiedOutput);
    if (multilingual) {
        model.missingFromWorker = "the model type 'mt5'";
    }
    model.queryKeyValueBias = model.attentionOutputBias = model.feedForwardBias = false;
}

void readRotary(const ConfigReader& config, Architecture& model) {
    const ConfigReader rotary = config.child(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
    const std::string kind = rotary.text("rope_type", rotary.text("type", "default"));
    model.rotary.base = rotary.number("rope_theta", config.number("rope_theta", 10000));
    if (kind == "linear" || kind == "llama3") {
        model.rotary.factor = rotary.number("factor", 1);
    } else if (kind != "default") {
        model.missingFromWorker = "rotary positions of type '" + kind + "'";
    }
    if (kind == "llama3") {
        model.rotary.lowFactor = rotary.number("low_freq_factor", 1);
        model.rotary.highFactor = rotary.number("high_freq_factor", 4);
        model.rotary.originalLength = rotary.number("original_max_position_embeddings", 8192);
    }
}

void readLlama(const ConfigReader& config, Architecture& model) {
    const bool qwen = model.modelType.starts_with("qwen");
    const bool mistral = model.modelType == "mistral";
    model.family = ModelFamily::Llama;
    model.vocabulary = config.count({"vocab_size"}, qwen ? 151936 : 32000);
    model.width = config.count({"hidden_size"}, 4096);
    model.layers = config.count({"num_hidden_layers"}, 32);
    model.heads = config.count({"num_attention_heads"}, 32);
    model.keyValueHeads = config.count({"num_key_value_heads"}, mistral ? 8 : model.heads);
    if (model.heads % model.keyValueHeads != 0) {
        config.fail("num_attention_heads is not a multiple of num_key_value_heads");
    }
    model.queryKeyNorm = model.modelType == "qwen3";
    model.headWidth = config.count({"head_dim"}, model.queryKeyNorm ? 128 : model.width / model.heads);
    const std::int64_t usualFeedForward = mistral ? 14336 : 11008;
    model.feedForward = config.count({"intermediate_size"}, qwen ? 22016 : usualFeedForward);
    model.gatedFeedForward = true;
    model.tiedOutput = config.flag("tie_word_embeddings", false);
    model.attentionOutputBias = config.flag("attention_bias", false) && model.modelType != "qwen2";
    model.queryKeyValueBias = model.attentionOutputBias || model.modelType == "qwen2";
    model.feedForwardBias = config.flag("mlp_bias", false);
    model.padToken = config.token("pad_token_id", -1);
    model.activation = config.text("hidden_act", "silu");
    model.normEpsilon = config.number("rms_norm_eps", 1e-6);
    model.attentionDropout = config.number("attention_dropout", 0);
    if (mistral && !config.isNull("sliding_window")) {
        model.attentionWindow = config.count({"sliding_window"}, 4096);
    }
    if (config.flag("use_sliding_window", false)) {
        model.missingFromWorker = "sliding windows in some layers only";
    }
    readRotary(config, model);
}

} // namespace

Architecture parseArchitecture(std::string_view configJson, const std::string& source) {
    using Reader = void (*)(const ConfigReader&, Architecture&);
    static constexpr std::array<std::pair<std::string_view, Reader>, 11> readers{{
        {"distilbert", readDistilBert},
        {"bert", readBert},
        {"roberta", readBert},
        {"xlm-roberta", readBert},
        {"gpt2", readGpt2},
        {"t5", readT5},
        {"mt5", readT5},
        {"llama", readLlama},
        {"mistral", readLlama},
        {"qwen2", readLlama},
        {"qwen3", readLlama},
    }};
    const ConfigReader config(SmallJson::parse(configJson, source), source);
    Architecture model{.modelType = modelTypeOf(config), .className = firstClassName(config)};
    const auto namedLabels = static_cast<std::int64_t>(config.at("id2label").items.size());
    model.labels = config.count({"num_labels"}, namedLabels > 0 ? namedLabels : 2);
    model.padToken = config.token("pad_token_id", 0);
    model.tiedOutput = config.flag("tie_word_embeddings", true);
    model.initializerRange = config.number("initializer_range", 0.02);
    for (const auto& [type, read] : readers) {
        if (type == model.modelType) {
            read(config, model);
            if (config.has("quantization_config")) {
                model.missingFromWorker = "quantised weights";
            }
            return model;
        }
    }
    throw UnknownModelType(
        source + ": the model type '" + model.modelType +
        "' is not one that Stepscope knows (BERT, DistilBERT, RoBERTa, GPT-2, T5, Llama, Mistral, Qwen).");
}

Task taskOf(const Architecture& architecture) {
    switch (architecture.family) {
    case ModelFamily::DistilBert:
    case ModelFamily::Bert: return Task::Classification;
    case ModelFamily::T5: return Task::SequenceToSequence;
    default: return Task::Causal;
    }
}

} // namespace stepscope
