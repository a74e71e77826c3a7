#pragma once

#include "core/jobs/finetune/model_source.h"
#include "core/launch/child_command.h"

#include <filesystem>
#include <functional>

namespace stepscope {

/// A folder that holds job.json, which tells an engine where its model, examples and batch order are.
struct PreparedJob {
    FinetuneSpec spec; ///< With `weights` decided.
    std::filesystem::path folder;
    std::string config;
    std::filesystem::path tokenizerFolder; ///< Empty where the model has none.
    std::vector<std::string> labels;
    std::vector<std::string> notes;
};

/// Runs one of the Python package's steps. Returns why it failed, or nothing.
using PreparationRunner = std::function<std::string(const std::string& stage, const ChildCommand& command)>;

/// Python runs only to download or tokenize. Throws Error.
PreparedJob prepareJob(const FinetuneSpec& spec, const std::filesystem::path& folder,
                       const PreparationRunner& run);

/// As locateModel, with the config downloaded where it is on the hub. `folder` is for scratch files.
ModelSource fetchModelConfig(const FinetuneSpec& spec, const std::filesystem::path& folder,
                             const PreparationRunner& run);

/// `python -m MODULE` in the managed environment, with our package on its path.
ChildCommand pythonModuleCommand(std::string label, const std::string& module);

} // namespace stepscope
