#pragma once

#include "core/jobs/finetune/preparation.h"

namespace stepscope {

/// The folder for --save-to. It is made before training, so that a bad path fails at once, and removed again
/// if nothing was saved.
class TunedModelFolder {
public:
    /// An empty path does nothing. Throws Error where the folder holds anything, or cannot be made.
    explicit TunedModelFolder(std::filesystem::path path);
    ~TunedModelFolder();
    TunedModelFolder(const TunedModelFolder&) = delete;
    TunedModelFolder& operator=(const TunedModelFolder&) = delete;

private:
    std::filesystem::path path_;
    bool made_ = false;
};

/// Puts the configuration and the tokenizer beside the weights that an engine has saved.
void completeTunedModel(const PreparedJob& job);

} // namespace stepscope
