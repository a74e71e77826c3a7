#pragma once

#include "core/spec/architecture.h"
#include "core/spec/examples.h"
#include "core/spec/finetune_spec.h"

namespace stepscope::finetune {

/// What the launcher has prepared in a job folder.
struct Job {
    FinetuneSpec spec;
    std::filesystem::path folder;
    std::filesystem::path modelFolder;
    std::string config;
    Architecture architecture;
    Examples examples;
    BatchOrder order;
    std::int64_t usableCores = 1;
    std::int64_t availableMemoryBytes = 0; ///< 0 where unknown.

    /// Throws Error.
    static Job load(const std::filesystem::path& folder, const FinetuneSpec& spec);
};

} // namespace stepscope::finetune
