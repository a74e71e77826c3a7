#pragma once

#include "core/base/files.h"

#include <optional>

// Who records into a folder of journals. File locks cannot tell: on clusters they may be absent, or hold
// within one node only.
namespace stepscope {

inline constexpr const char* ownerFileName = "lock";

enum class Liveness {
    Alive,
    Silent,    ///< Out of our sight, and has written nothing for minutes. It may only be suspended.
    Abandoned, ///< The same for a day, or since this machine restarted.
    Dead,
};

struct JournalOwner {
    std::string host;
    std::string boot;
    std::string processSpace;
    std::string process; ///< Its id and start time.
    std::filesystem::path runFile;
    std::filesystem::path journalFolder;

    bool operator==(const JournalOwner&) const = default;
};

/// Marks a folder as this process's while it lives.
class OwnerMark {
public:
    /// Throws Error.
    OwnerMark(const std::filesystem::path& journalFolder, const std::filesystem::path& runFile);
    ~OwnerMark();
    OwnerMark(const OwnerMark&) = delete;
    OwnerMark& operator=(const OwnerMark&) = delete;

    [[nodiscard]] const JournalOwner& owner() const { return owner_; }

private:
    JournalOwner owner_;
    FileDescriptor file_;
};

/// Nothing for a folder of release 0.1, or one that is only just being made.
std::optional<JournalOwner> ownerOf(const std::filesystem::path& journalFolder);

/// Dead only where that is certain.
Liveness livenessOf(const std::filesystem::path& journalFolder);

} // namespace stepscope
