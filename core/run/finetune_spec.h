#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stepscope {

/// What to fine-tune, and how. The command line, the New run dialog and `estimate` share it.
struct FinetuneSpec {
    std::string model = "distilbert-tiny"; ///< A preset, a folder or a hub id.
    std::string data;                      ///< Empty for generated tokens.
    std::string device = "auto";
    std::string precision = "fp32";
    std::string padding = "max";
    std::string kernels = "window";
    std::int64_t batch = 8;
    std::int64_t sequenceLength = 128;
    std::int64_t steps = 30;
    std::int64_t gradAccum = 1;
    bool gradCheckpointing = false;
};

/// The flags of `stepscope finetune` that ask for this specification.
std::vector<std::string> toArguments(const FinetuneSpec& spec);

/// Throws UsageError, naming the flag.
void validate(const FinetuneSpec& spec);

} // namespace stepscope
