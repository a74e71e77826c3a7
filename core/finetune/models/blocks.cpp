#include "core/finetune/models/blocks.h"

#include "core/base/error.h"
#include "core/finetune/models/dropout.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/constant_pad_nd.h>

#include <limits>
#include <map>

namespace stepscope::finetune {
namespace {

Tensor repeatHeads(const Tensor& heads, std::int64_t wanted) {
    const std::int64_t copies = wanted / heads.size(1);
    return copies == 1 ? heads : heads.unsqueeze(2).expand({-1, -1, copies, -1, -1}).flatten(1, 2);
}

} // namespace

Tensor Linear::operator()(const Tensor& input) const {
    const Tensor features = down.defined() ? lowered(input) : input;
    // Autocast caches a weight's cast, but not that of a view of it.
    const Tensor output = at::linear(features, transposed ? lowered(weight).t() : weight, bias);
    return down.defined() ? output + at::linear(at::linear(features, down), up) : output;
}

Tensor Linear::mergedWeight() const {
    if (!down.defined()) {
        return weight;
    }
    const Tensor change = up.mm(down);
    return weight + (transposed ? change.t() : change);
}

Tensor Norm::operator()(const Tensor& input) const {
    if (bias.defined()) {
        return at::layer_norm(input, weight.sizes(), weight, bias, epsilon);
    }
    return at::rms_norm(input.to(at::kFloat), weight.sizes(), weight, epsilon);
}

Activation activationNamed(const std::string& name) {
    const Activation tanhGelu = [](const Tensor& input) { return at::gelu(input, "tanh"); };
    const Activation silu = [](const Tensor& input) { return at::silu(input); };
    const std::map<std::string, Activation> known{
        {"gelu", [](const Tensor& input) { return at::gelu(input); }},
        {"gelu_new", tanhGelu},
        {"gelu_fast", tanhGelu},
        {"gelu_pytorch_tanh", tanhGelu},
        {"relu", [](const Tensor& input) { return input.relu(); }},
        {"silu", silu},
        {"swish", silu},
    };
    const auto found = known.find(name);
    if (found == known.end()) {
        throw Error("The LibTorch engine lacks the activation '" + name +
                    "'. Use --engine trainer or --engine loop.");
    }
    return found->second;
}

Tensor Pass::dropout(const Tensor& input, double rate) const {
    return training && rate > 0 ? dropOut(input, rate) : input;
}

Tensor Pass::prepareBias(const Tensor& bias) const {
    if (!bias.defined() || !fusedAttention) {
        return bias;
    }
    // A learned bias stays in float32, in which its layers' gradients are added up.
    Tensor cast = bias.requires_grad() ? bias : lowered(bias);
    const std::int64_t keys = cast.size(-1);
    if (cast.is_cpu() || cast.stride(-2) == alignedKeys(keys)) {
        return cast;
    }
    return at::constant_pad_nd(cast, {0, alignedKeys(keys) - keys}).slice(-1, 0, keys);
}

Tensor Pass::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                    const Attention& attention) const {
    const bool grouped =
        fusedAttention && flashAttention && !attention.bias.defined() && key.size(1) != query.size(1);
    const Tensor keys = grouped ? key : repeatHeads(key, query.size(1));
    const Tensor values = grouped ? value : repeatHeads(value, query.size(1));
    Tensor heads;
    if (fusedAttention) {
        const auto bias = attention.bias.defined() ? std::optional(attention.bias) : std::nullopt;
        heads = at::scaled_dot_product_attention(query, keys, values, bias, training ? attention.dropout : 0,
                                                 attention.causal, attention.scale, grouped);
    } else {
        Tensor scores = (attention.scale == 1 ? query : query * attention.scale).matmul(keys.transpose(2, 3));
        if (const Tensor bias = attention.causal ? causalBias(query.size(2), query.device()) : attention.bias;
            bias.defined()) {
            scores = scores + bias;
        }
        heads = dropout(scores.softmax(-1, at::kFloat), attention.dropout).matmul(values);
    }
    return heads.transpose(1, 2).flatten(2);
}

Tensor lowered(const Tensor& input) {
    const at::DeviceType type = input.device().type();
    return at::autocast::is_autocast_enabled(type)
               ? at::autocast::cached_cast(at::autocast::get_autocast_dtype(type), input, type)
               : input;
}

Tensor splitHeads(const Tensor& input, std::int64_t headWidth) {
    return input.view({input.size(0), input.size(1), -1, headWidth}).transpose(1, 2);
}

Tensor causalBias(std::int64_t length, at::Device device, std::int64_t window) {
    const Tensor hidden =
        at::full({length, length}, -std::numeric_limits<float>::infinity(), at::TensorOptions(device));
    return window > 0 ? hidden.triu(1) + hidden.tril(-window) : hidden.triu(1);
}

Tensor embedWords(const Tensor& table, const Tensor& tokens, bool tiedToOutput, std::int64_t padding) {
    return at::embedding(table, tokens, padding, /*scale_grad_by_freq=*/false,
                         /*sparse=*/tiedToOutput && table.is_cpu());
}

Tensor meanLoss(const Tensor& logits, const Tensor& labels) {
    return at::cross_entropy_loss(logits.flatten(0, -2).to(at::kFloat), labels.flatten(), {},
                                  at::Reduction::Mean, ignoredLabel);
}

} // namespace stepscope::finetune
