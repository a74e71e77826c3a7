#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// Standard library only: the worker reads its flags through the same table.
namespace stepscope {

/// What to fine-tune, and how. The command line, the New run dialog and `estimate` share it.
struct FinetuneSpec {
    std::string model = "distilbert-tiny"; ///< A preset, a folder or a hub id.
    std::string weights;                   ///< Empty for random with a preset, else pretrained.
    std::string data;                      ///< Empty for generated tokens.
    std::string textColumn;                ///< Empty to detect it, like labelColumn.
    std::string labelColumn;
    std::string device = "auto";
    std::string precision = "fp32";
    std::string padding = "max";
    std::string engine = "libtorch";
    std::string kernels = "window";
    std::int64_t batch = 8;
    std::int64_t sequenceLength = 128;
    std::int64_t steps = 30;
    std::int64_t gradAccum = 1;
    std::int64_t frozenLayers = 0;
    std::int64_t threads = 0; ///< 0 for one a usable core.
    std::int64_t seed = 0;
    double learningRate = 5e-5;
    bool gradCheckpointing = false;

    bool operator==(const FinetuneSpec&) const = default;
};

/// One flag of `stepscope finetune`.
struct FinetuneOption {
    std::string flag;
    std::string help;
    std::variant<bool FinetuneSpec::*, std::int64_t FinetuneSpec::*, double FinetuneSpec::*,
                 std::string FinetuneSpec::*>
        member;
    std::vector<std::string> choices; ///< Empty where the value is free.
    std::int64_t minimum = 0;         ///< For whole numbers, like maximum.
    std::int64_t maximum = 0;
};

const std::vector<FinetuneOption>& finetuneOptions();

/// Such as finetuneOption("--precision").choices. Throws UsageError for an unknown flag.
const FinetuneOption& finetuneOption(std::string_view flag);

/// The flags of `stepscope finetune` that ask for this specification. Defaults are left out, except the
/// model's.
std::vector<std::string> toArguments(const FinetuneSpec& spec);

/// The inverse of toArguments. Throws UsageError.
FinetuneSpec specFromArguments(const std::vector<std::string>& arguments);

/// Throws UsageError, naming the flag.
void validate(const FinetuneSpec& spec);

} // namespace stepscope
