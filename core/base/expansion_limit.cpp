#include "core/base/expansion_limit.h"

#include "core/base/files.h"

#include <algorithm>

namespace stepscope {

void ExpansionLimit::add(const std::filesystem::path& archive, std::int64_t storedBytes,
                         std::string_view piece) {
    // What each takes to read and keep, in bytes of plain text.
    constexpr std::int64_t objectCost = 400;
    constexpr std::int64_t lineCost = 50;
    constexpr std::int64_t usualRatio = 40;
    std::int64_t cost = std::ssize(piece);
    // Counting would slow every real trace.
    if (cost > usualRatio * storedBytes) {
        for (const char letter : piece) {
            cost += (letter == '{' ? objectCost : 0) + (letter == '\n' || letter == '\r' ? lineCost : 0);
        }
    }
    credit_ = std::min(credit_ + maxRatio * storedBytes - cost, allowance);
    if (credit_ < 0) {
        refuse(archive);
    }
}

void ExpansionLimit::refuse(const std::filesystem::path& archive) {
    failOn(archive, "expands more than any real recording does, to hundreds of times its size. If you trust "
                    "it, unpack it yourself and import that.");
}

} // namespace stepscope
