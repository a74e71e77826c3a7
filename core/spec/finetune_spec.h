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
    std::string encoding; ///< Of a text file. Empty to detect it.
    std::string device = "auto";
    std::string precision = "fp32";
    std::string padding = "max";
    std::string optimizer = "adamw";
    std::string attention; ///< Empty for the engine's own choice.
    std::string saveTo;
    std::string rendezvous; ///< HOST:PORT of the first machine.
    std::string engine = "libtorch";
    std::string kernels = "window";
    std::int64_t batch = 8;
    std::int64_t sequenceLength = 128;
    std::int64_t targetLength = 0; ///< 0 for sequenceLength.
    std::int64_t steps = 30;
    std::int64_t gradAccum = 1;
    std::int64_t frozenLayers = 0;
    std::int64_t loraRank = 0;
    std::int64_t loaderWorkers = 0;
    std::int64_t prefetch = 2;
    std::int64_t evalEvery = 0;
    std::int64_t evalBatches = 8;
    std::int64_t saveEvery = 0;
    std::int64_t processes = 1;
    std::int64_t machines = 1;
    std::int64_t machineRank = 0;
    std::int64_t threads = 0; ///< 0 for one a usable core.
    std::int64_t seed = 0;
    double learningRate = 5e-5;
    double memoryLimitGb = 0; ///< 0 for the memory that is available.
    bool gradCheckpointing = false;
    bool pinMemory = false;
    bool compile = false;

    [[nodiscard]] std::int64_t decoderLength() const {
        return targetLength > 0 ? targetLength : sequenceLength;
    }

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

/// Such as finetuneOption("--precision").choices. Throws UsageError, with a suggestion, for an unknown flag.
const FinetuneOption& finetuneOption(std::string_view flag);

/// Sets one option from text; a switch takes on, off, true or false. Throws UsageError.
void setOption(FinetuneSpec& spec, std::string_view flag, const std::string& value);

/// One option's value as setOption takes it.
std::string optionText(const FinetuneSpec& spec, std::string_view flag);

/// The flags of `stepscope finetune` that ask for this specification. Defaults are left out, except the
/// model's.
std::vector<std::string> toArguments(const FinetuneSpec& spec);

/// The inverse of toArguments. Throws UsageError.
FinetuneSpec specFromArguments(const std::vector<std::string>& arguments);

/// Throws UsageError, naming the flag.
void validate(const FinetuneSpec& spec);

} // namespace stepscope
