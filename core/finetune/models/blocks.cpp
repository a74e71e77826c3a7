#include "core/finetune/models/blocks.h"

#include "core/base/error.h"

#include <ATen/TensorIterator.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/constant_pad_nd.h>

#include <array>
#include <cmath>
#include <limits>
#include <map>

namespace stepscope::finetune {
namespace {

Tensor repeatHeads(const Tensor& heads, std::int64_t wanted) {
    const std::int64_t copies = wanted / heads.size(1);
    return copies == 1 ? heads : heads.unsqueeze(2).expand({-1, -1, copies, -1, -1}).flatten(1, 2);
}

/// Value `index` of the SplitMix64 sequence, so that the mask does not depend on the number of threads.
std::uint64_t splitMix(std::uint64_t seed, std::uint64_t index) {
    std::uint64_t bits = seed + index * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/// Seeded from PyTorch's generator. On a CPU, PyTorch's own masks cost a small model an eighth of its step.
Tensor dropoutMask(at::IntArrayRef shape, double rate) {
    RECORD_FUNCTION("stepscope::dropout_mask", c10::ArrayRef<const c10::IValue>());
    const auto seed = static_cast<std::uint64_t>(at::empty({}, at::kLong).random_().item<std::int64_t>());
    const auto threshold = static_cast<std::uint64_t>(std::ldexp(rate, 64));
    const std::array<float, 2> factors{0, static_cast<float>(1 / (1 - rate))};
    Tensor mask = at::empty(shape, at::kFloat);
    const float* first = mask.const_data_ptr<float>();
    // The iterator spreads the work over LibTorch's threads.
    at::TensorIterator::borrowing_nullary_op(mask).for_each([=](char** data, const std::int64_t* /*strides*/,
                                                                std::int64_t count) {
        auto* values = reinterpret_cast<float*>(data[0]);
        const std::int64_t offset = values - first;
        for (std::int64_t index = 0; index < count; ++index) {
            values[index] = factors[static_cast<std::size_t>(splitMix(seed, offset + index) >= threshold)];
        }
    });
    return mask;
}

} // namespace

Tensor Linear::operator()(const Tensor& input) const {
    const ModuleRange range("Linear", path);
    const Tensor features = down.defined() ? autocasted(input) : input;
    // Autocast caches a weight's cast, but not that of a view of it.
    const Tensor output = at::linear(features, transposed ? autocasted(weight).t() : weight, bias);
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
    const ModuleRange range(bias.defined() ? "LayerNorm" : "RMSNorm", path);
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
    if (!training || rate <= 0) {
        return input;
    }
    if (!input.is_cpu() || rate >= 1) {
        return at::dropout(input, rate, true);
    }
    return input * dropoutMask(input.sizes(), rate).to(input.scalar_type());
}

Tensor Pass::prepareBias(const Tensor& bias) const {
    if (!bias.defined() || !fusedAttention) {
        return bias;
    }
    // A learned bias stays in float32, in which its layers' gradients are added up.
    Tensor cast = bias.requires_grad() ? bias : autocasted(bias);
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

Tensor autocasted(const Tensor& input) {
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
    const ModuleRange range("Embedding", "embeddings");
    return at::embedding(table, tokens, padding, /*scale_grad_by_freq=*/false,
                         /*sparse=*/tiedToOutput && table.is_cpu());
}

Tensor meanLoss(const Tensor& logits, const Tensor& labels) {
    const ModuleRange range("CrossEntropyLoss", "loss");
    return at::cross_entropy_loss(logits.flatten(0, -2).to(at::kFloat), labels.flatten(), {},
                                  at::Reduction::Mean, ignoredLabel);
}

} // namespace stepscope::finetune
