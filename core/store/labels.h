#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stepscope {

/// What the user has written about a run.
struct Labels {
    std::string notes;
    std::vector<std::string> tags; ///< Read back sorted, each once.

    bool operator==(const Labels&) const = default;
};

// Both change the run file in place, keep its path, and throw Error.
void renameRun(const std::filesystem::path& runFile, const std::string& name);
void writeLabels(const std::filesystem::path& runFile, const Labels& labels);

} // namespace stepscope
