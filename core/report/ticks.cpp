#include "core/report/ticks.h"

#include "core/base/units.h"

#include <fmt/format.h>

#include <cmath>

namespace stepscope {
namespace {

struct TickScale {
    double size = 1;
    const char* suffix = "";
};

TickScale timeScale(double maxMagnitude, double width) {
    if (width >= 3 * 3600) {
        return {3600, " h"};
    }
    if (width >= 300) {
        return {60, " min"};
    }
    if (maxMagnitude >= 2) {
        return {1, " s"};
    }
    return maxMagnitude >= 2e-3 ? TickScale{1e-3, " ms"} : TickScale{1e-6, " µs"};
}

TickScale scaleFor(Range range, Unit unit) {
    const double maxMagnitude = std::max(std::abs(range.low), std::abs(range.high));
    switch (unit) {
    case Unit::Seconds: return timeScale(maxMagnitude, widthOf(range));
    case Unit::Percent: return {1, "%"};
    case Unit::Bytes: return maxMagnitude >= 0x1p31 ? TickScale{0x1p30, " GiB"} : TickScale{0x1p20, " MiB"};
    case Unit::Watts: return {1, " W"};
    case Unit::Plain: break;
    }
    if (maxMagnitude >= 2e6) {
        return {1e6, "M"};
    }
    return maxMagnitude >= 2e4 ? TickScale{1e3, "k"} : TickScale{};
}

double roundSpacing(double rough) {
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double multiple : {1, 2, 5}) {
        if (rough <= multiple * power * 1.25) {
            return multiple * power;
        }
    }
    return 10 * power;
}

std::string groupedNumber(double value, int decimals) {
    std::string text = fmt::format("{:.{}f}", std::abs(value), decimals);
    for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3) {
        text.insert(end - 3, ",");
    }
    return (value < 0 ? "-" : "") + text;
}

std::vector<Tick> spacedTicks(Range range, TickScale scale, double spacing) {

    constexpr std::size_t maxTicks = 64;
    const int decimals = std::max(0, -static_cast<int>(std::floor(std::log10(spacing) + 1e-9)));
    const double first = std::ceil(range.low / scale.size / spacing - 1e-9);
    std::vector<Tick> ticks;
    while (ticks.size() < maxTicks) {
        const double value = (first + static_cast<double>(ticks.size())) * spacing;
        if (value * scale.size > range.high) {
            break;
        }
        ticks.push_back(
            {value * scale.size, value == 0 ? "0" : groupedNumber(value, decimals) + scale.suffix});
    }
    return ticks;
}

bool isDrawable(Range range) {
    return std::isfinite(widthOf(range)) && widthOf(range) > 0;
}

} // namespace

std::string formatValue(double value, Unit unit) {
    switch (unit) {
    case Unit::Seconds: return formatDuration(value);
    case Unit::Percent: return fmt::format("{:.0f}%", value);
    case Unit::Bytes: return formatBytes(value);
    case Unit::Watts: return formatNumber(value) + " W";
    case Unit::Plain: break;
    }
    return formatNumber(value);
}

std::vector<Tick> ticksFor(Range range, Unit unit, int count) {
    if (!isDrawable(range)) {
        return {};
    }
    const TickScale scale = scaleFor(range, unit);
    return spacedTicks(range, scale, roundSpacing(widthOf(range) / scale.size / std::max(count, 2)));
}

std::vector<Tick> stepTicksFor(Range range, int count) {
    if (!isDrawable(range)) {
        return {};
    }
    auto ticks = spacedTicks(range, {}, std::max(1.0, roundSpacing(widthOf(range) / std::max(count, 2))));
    if (!ticks.empty()) {
        ticks.front().label.insert(0, "step ");
    }
    return ticks;
}

} // namespace stepscope
