#include "core/base/units.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace stepscope {

std::string formatCount(std::int64_t count) {
    std::string digits = std::to_string(count);
    const std::size_t sign = count < 0 ? 1 : 0;
    for (std::size_t position = digits.size(); position > sign + 3;) {
        position -= 3;
        digits.insert(position, ",");
    }
    return digits;
}

std::string formatCount(std::int64_t count, const std::string& noun) {
    return formatCount(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string formatNumber(double value) {
    if (!std::isfinite(value)) {
        return notMeasured;
    }
    const double size = std::abs(value);
    if (size == 0) {
        return "0";
    }
    if (size >= 1e15 || size < 1e-6) {
        return fmt::format("{:.2e}", value);
    }
    if (size >= 99.95) {
        return formatCount(std::llround(value));
    }
    // The factor moves 9.996 into the decade that it rounds to.
    const int decimals = 2 - static_cast<int>(std::floor(std::log10(size * 1.0005)));
    return fmt::format("{:.{}f}", value, decimals);
}

std::string formatDuration(double seconds) {
    struct Unit {
        double below;
        double size;
        const char* name;
    };
    constexpr std::array<Unit, 5> units{{{0.9995e-6, 1e-9, "ns"},
                                         {0.9995e-3, 1e-6, "µs"},
                                         {0.9995, 1e-3, "ms"},
                                         {120, 1, "s"},
                                         {3600, 60, "min"}}};
    if (!std::isfinite(seconds)) {
        return notMeasured;
    }
    if (seconds == 0) {
        return "0 ms";
    }
    for (const Unit& unit : units) {
        if (std::abs(seconds) < unit.below) {
            return formatNumber(seconds / unit.size) + " " + unit.name;
        }
    }
    return formatNumber(seconds / 3600) + " h";
}

std::string formatDurationChange(double seconds) {
    // A CUDA event resolves about half a microsecond, so a smaller change is noise.
    const double change = std::abs(seconds) < 0.5e-6 ? 0 : seconds;
    return (change > 0 ? "+" : "") + formatDuration(change);
}

std::string formatPercent(double share) {
    return std::isfinite(share) ? fmt::format("{:.1f}%", share * 100) : notMeasured;
}

std::string formatBytes(double bytes) {
    if (std::abs(bytes) < 1000) {
        return fmt::format("{:.0f} B", bytes);
    }
    for (const char* unit : {"KiB", "MiB", "GiB"}) {
        bytes /= 1024;
        if (std::abs(bytes) < 1000) {
            return formatNumber(bytes) + " " + unit;
        }
    }
    return formatNumber(bytes / 1024) + " TiB";
}

} // namespace stepscope
