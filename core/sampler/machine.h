#pragma once

#include "core/base/time.h"

#include <optional>
#include <string>
#include <vector>

namespace stepscope {

/// The numbers of the cores that this process may run on.
std::vector<int> allowedCores();

/// The machine as this process may use it: control groups (versions 1 and 2) limit cores and memory.
class Machine {
public:
    /// `root` is the folder that holds proc and sys.
    explicit Machine(std::string root = {}, std::vector<int> cores = allowedCores());

    [[nodiscard]] std::string cpuName() const;
    /// The precisions that the CPU has matrix or dot-product instructions for, comma-separated.
    [[nodiscard]] std::string fastPrecisions() const;
    [[nodiscard]] int allowedCoreCount() const { return static_cast<int>(cores_.size()); }
    /// A quota may make this fewer, and a fraction.
    [[nodiscard]] double usableCores() const;
    [[nodiscard]] std::optional<std::int64_t> memoryBytes() const;
    [[nodiscard]] std::optional<std::int64_t> availableMemoryBytes() const;

    /// Running totals: of all work on the allowed cores, and of this process's control group.
    [[nodiscard]] std::optional<Nanos> coreTime() const;
    [[nodiscard]] std::optional<Nanos> groupTime() const;
    [[nodiscard]] std::int64_t outOfMemoryKills() const;

private:
    /// The control group's folders that exist, innermost first.
    [[nodiscard]] std::vector<std::string> groupFolders(std::string_view controller) const;

    std::string root_;
    std::vector<int> cores_;
    std::vector<std::string> cpuGroups_;
    std::vector<std::string> accountingGroups_;
    std::vector<std::string> memoryGroups_;
};

} // namespace stepscope
