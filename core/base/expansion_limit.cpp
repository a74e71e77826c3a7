#include "core/base/expansion_limit.h"

#include "core/base/files.h"

#include <algorithm>

namespace stepscope {
namespace {

/// In blocks of a fixed size, which the compiler vectorises.
std::int64_t countOf(char letter, std::string_view text) {
    constexpr std::size_t blockSize = 128;
    std::int64_t count = 0;
    for (; text.size() >= blockSize; text.remove_prefix(blockSize)) {
        std::uint8_t inBlock = 0;
        for (std::size_t index = 0; index < blockSize; ++index) {
            inBlock = static_cast<std::uint8_t>(inBlock + (text[index] == letter ? 1 : 0));
        }
        count += inBlock;
    }
    return count + std::ranges::count(text, letter);
}

} // namespace

void ExpansionLimit::add(const std::filesystem::path& archive, std::int64_t storedBytes,
                         std::string_view piece) {
    // What each takes to read and keep, in bytes of plain text.
    constexpr std::int64_t objectCost = 400;
    constexpr std::int64_t lineCost = 50;
    constexpr std::int64_t usualRatio = 40;
    std::int64_t cost = std::ssize(piece);
    // Counting would slow every real trace.
    if (cost > usualRatio * storedBytes) {
        cost += objectCost * countOf('{', piece) + lineCost * (countOf('\n', piece) + countOf('\r', piece));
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
