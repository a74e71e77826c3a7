#pragma once

#include <filesystem>
#include <fstream>
#include <map>

namespace stepscope {

/// Names a folder in which to save each finished recording's journals as a zip file.
inline constexpr const char* keptJournalsVariable = "STEPSCOPE_KEEP_JOURNALS";

/// In that folder; empty unless the variable is set.
std::filesystem::path askedArchiveFor(const std::filesystem::path& runFile);

/// Holds a recording's journals open, since finishing it completes and then removes them. It does nothing
/// without an archive.
class KeptJournals {
public:
    KeptJournals(const std::filesystem::path& journalFolder, std::filesystem::path archive);

    /// Writes a zip file that `import` reads. Throws Error.
    void save();

private:
    std::filesystem::path archive_;
    std::map<std::string, std::ifstream> files_;
};

} // namespace stepscope
