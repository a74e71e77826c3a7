#pragma once

#include "core/spec/architecture.h"
#include "core/spec/finetune_spec.h"

namespace stepscope {

/// What --model names.
struct ModelSource {
    enum class Kind { Preset, ConfigFile, Folder, Hub };

    Kind kind = Kind::Preset;
    std::string config; ///< The text of config.json; empty on the hub, where it must be fetched.
    std::string label;  ///< How messages name the config.

    [[nodiscard]] bool hasWeights() const { return kind == Kind::Folder || kind == Kind::Hub; }
};

/// Throws Error where it is none of these.
ModelSource locateModel(const std::string& model);

/// Throws UsageError where an option makes no sense for this task or the model's `positions` (0 for any).
void checkOptionsFit(const FinetuneSpec& spec, Task task, std::int64_t positions);
void checkOptionsFit(const FinetuneSpec& spec, const Architecture& architecture);

/// Throws Error where --data can only mean a file, and there is none.
void checkDataExists(const FinetuneSpec& spec);

} // namespace stepscope
