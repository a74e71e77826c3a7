#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace stepscope {

/// Stops a small archive that unpacks to gigabytes. Each stored byte pays for `maxRatio` unpacked ones, and
/// no stretch may run more than `allowance` ahead of that. A line or a JSON object costs extra: a real one
/// has a time of its own, which does not compress, so millions that take no room are copies.
class ExpansionLimit {
public:
    /// Real traces shrink 10 to 30 times.
    static constexpr std::int64_t maxRatio = 500;
    static constexpr std::int64_t allowance = std::int64_t{64} << 20;

    /// For a piece that was unpacked from `storedBytes` of the archive. Throws Error.
    void add(const std::filesystem::path& archive, std::int64_t storedBytes, std::string_view piece);

    [[noreturn]] static void refuse(const std::filesystem::path& archive);

private:
    std::int64_t credit_ = allowance;
};

} // namespace stepscope
