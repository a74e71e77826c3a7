#pragma once

#include <cstdint>
#include <string>

// Figures as people read them. None depends on the locale.
namespace stepscope {

inline constexpr const char* notMeasured = "not measured";

/// Three significant digits in a fitting unit: "175 ms", "16.7 s", "2.5 h".
std::string formatDuration(double seconds);
/// With a sign: "+68.0 ms".
std::string formatDurationChange(double seconds);
/// Three significant digits, or all whole ones: "0.175", "22.9", "1,464".
std::string formatNumber(double value);
std::string formatCount(std::int64_t count);
/// "1 step", "1,200 steps".
std::string formatCount(std::int64_t count, const std::string& noun);
/// From a share of 1: "60.6%".
std::string formatPercent(double share);
std::string formatBytes(double bytes);

} // namespace stepscope
