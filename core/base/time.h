#pragma once

#include <cstdint>

namespace stepscope {

using Nanos = std::int64_t;

inline constexpr Nanos microsecond = 1'000;
inline constexpr Nanos millisecond = 1'000'000;
inline constexpr Nanos second = 1'000'000'000;

/// Times further than this from zero (about 146 years) are refused, so that their differences fit.
inline constexpr Nanos timeLimit = (Nanos{1} << 62) - 1;
/// Likewise for one interval or step (about 104 days), so that sums of them fit.
inline constexpr Nanos durationLimit = Nanos{1} << 53;

constexpr double toSeconds(Nanos time) {
    return static_cast<double>(time) / 1e9;
}

} // namespace stepscope
