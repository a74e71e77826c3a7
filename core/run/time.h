#pragma once

#include <cstdint>

namespace stepscope {

using Nanos = std::int64_t;

inline constexpr Nanos microsecond = 1'000;
inline constexpr Nanos millisecond = 1'000'000;
inline constexpr Nanos second = 1'000'000'000;

constexpr double toSeconds(Nanos time) {
    return static_cast<double>(time) / 1e9;
}

} // namespace stepscope
