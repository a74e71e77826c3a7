#pragma once

#include <filesystem>
#include <map>

namespace stepscope {

/// Keeps a copy of a folder of growing files. The script may delete the copy at any time, so nothing in it is
/// held open, which on NFS would make that fail, and it is never made again.
class JournalMirror {
public:
    JournalMirror(std::filesystem::path original, std::filesystem::path copy)
        : original_(std::move(original)), copy_(std::move(copy)) {}

    /// Appends what is new. After a failure it does nothing.
    void update();

private:
    bool extendCopyOf(const std::filesystem::path& file);

    std::filesystem::path original_;
    std::filesystem::path copy_;
    std::map<std::filesystem::path, std::uintmax_t> copiedBytes_;
    bool failed_ = false;
};

} // namespace stepscope
