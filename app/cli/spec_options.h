#pragma once

#include "app/cli/commands.h"
#include "core/spec/finetune_spec.h"

#include <map>

namespace stepscope::cli {

/// The flags of `finetune`, which `sweep` and `estimate` take too.
class SpecOptions {
public:
    /// Their targets live in this object.
    std::vector<Option> options();

    /// The --spec file's values, overridden by the flags that were given. Not yet validated; a batch of
    /// "max" is left to the caller. Throws UsageError.
    [[nodiscard]] FinetuneSpec spec() const;
    /// The same, for a command that needs a model to be named.
    [[nodiscard]] FinetuneSpec validSpec() const;

    [[nodiscard]] const std::string& file() const { return file_; }
    [[nodiscard]] bool wantsLargestBatch() const { return texts_.at("--batch") == "max"; }
    [[nodiscard]] bool given(const std::string& flag) const;

private:
    std::string file_;
    std::map<std::string, std::string> texts_;
    std::map<std::string, bool> switches_;
};

} // namespace stepscope::cli
