#pragma once

#include "core/finetune/host/collate.h"
#include "core/finetune/models/module_range.h"
#include "core/finetune/models/tape.h"

// What the model families are built from.
namespace stepscope::finetune {

/// A HostBatch as tensors. `padding` is added to attention scores, and is undefined where no row is padded.
struct Batch {
    BatchShape shape;
    Tensor inputs;
    Tensor padding;
    Tensor decoderInputs;
    Tensor labels;
};

struct Linear {
    Tensor weight;
    Tensor bias;
    Tensor down; ///< A low-rank adapter adds up(down(x)).
    Tensor up;
    bool transposed = false; ///< GPT-2 stores inputs by outputs.
    std::string path;

    Tensor operator()(const Tensor& input) const;
    [[nodiscard]] Tensor mergedWeight() const;
};

/// Layer norm, or RMS norm where there is no bias.
struct Norm {
    Tensor weight;
    Tensor bias;
    double epsilon = 0;
    std::string path;

    Tensor operator()(const Tensor& input) const;
};

using Activation = Tensor (*)(const Tensor&);

/// By its name in transformers. Throws Error.
Activation activationNamed(const std::string& name);

struct Attention {
    Tensor bias;         ///< Added to the scores; may be undefined.
    bool causal = false; ///< Only without a bias.
    double scale = 1;
    double dropout = 0;
};

/// One forward pass.
struct Pass {
    Tape tape;
    bool training = true;
    bool fusedAttention = true;
    bool flashAttention = false; ///< Whether that kernel would take this model's heads.

    [[nodiscard]] Tensor dropout(const Tensor& input, double rate) const;
    /// A bias as attend() reads it, so that no layer has to cast or pad it again.
    [[nodiscard]] Tensor prepareBias(const Tensor& bias) const;
    /// Takes heads as from splitHeads, and returns them joined. Keys and values may have fewer heads.
    [[nodiscard]] Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                const Attention& attention) const;
};

/// Casts to autocast's type, if autocast is on, so that an input shared by several layers is cast only once.
Tensor autocasted(const Tensor& input);

/// The row stride at which a GPU's fused attention reads a bias over this many keys without copying it.
constexpr std::int64_t alignedKeys(std::int64_t keys) {
    return (keys + 15) / 16 * 16;
}

/// From rows x positions x width to rows x heads x positions x headWidth.
Tensor splitHeads(const Tensor& input, std::int64_t headWidth);

/// Hides later positions, and with a window also those that far back or further.
Tensor causalBias(std::int64_t length, at::Device device, std::int64_t window = 0);

/// A table tied to the output layer has a dense gradient from there. On a CPU the rows looked up are added to
/// that, which spares a second gradient of the table's size.
Tensor embedWords(const Tensor& table, const Tensor& tokens, bool tiedToOutput, std::int64_t padding = -1);

/// The mean cross-entropy over labels that are not ignored.
Tensor meanLoss(const Tensor& logits, const Tensor& labels);

} // namespace stepscope::finetune
