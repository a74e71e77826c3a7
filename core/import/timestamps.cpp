#include "core/import/timestamps.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

namespace stepscope {
namespace {

constexpr Nanos day = 86'400 * second;

std::optional<Nanos> parseDate(std::string_view text) {
    std::vector<std::string_view> parts =
        splitAt(text, text[std::min(text.find_first_of("/-."), text.size() - 1)]);
    if (text.size() == 8 && parseInteger(text)) {
        parts = {text.substr(0, 4), text.substr(4, 2), text.substr(6)};
    }
    if (parts.size() != 3) {
        return std::nullopt;
    }
    const auto numberAt = [&](std::size_t index) {
        return std::clamp<std::int64_t>(parseInteger(parts[index]).value_or(0), 0, 9999);
    };
    std::array<std::int64_t, 3> order{numberAt(0), numberAt(1), numberAt(2)};
    if (parts[0].size() != 4) {
        // Spreadsheets write 21.04.2026, 21/04/2026 or 4/21/2026.
        const bool monthFirst = contains(text, "/") && order[0] <= 12;
        order = {order[2] + (order[2] < 100 ? 2000 : 0), order[monthFirst ? 0 : 1],
                 order[monthFirst ? 1 : 0]};
    }
    const std::chrono::year_month_day date{
        std::chrono::year(static_cast<int>(order[0])),
        std::chrono::month(static_cast<unsigned>(std::min<std::int64_t>(order[1], 99))),
        std::chrono::day(static_cast<unsigned>(std::min<std::int64_t>(order[2], 99)))};
    if (!date.ok() || order[0] < 1970 || order[0] > 2100) {
        return std::nullopt;
    }
    return std::chrono::sys_days(date).time_since_epoch().count() * day;
}

/// "23:08:03.936", "23:08", or "08:03.9", to which Excel cuts a time with a fraction.
std::optional<Nanos> parseClock(std::string text) {
    std::ranges::replace(text, ',', '.');
    const std::vector<std::string_view> parts = splitAt(text, ':');
    double seconds = 0;
    for (const std::string_view part : parts) {
        const auto number = parseNumber(part);
        if (!number || *number < 0 || *number > 61) {
            return std::nullopt;
        }
        seconds = seconds * 60 + *number;
    }
    if (parts.size() < 2 || parts.size() > 3) {
        return std::nullopt;
    }
    return std::llround(seconds * (parts.size() == 2 && !contains(text, ".") ? 60 : 1) * 1e6) * microsecond;
}

std::optional<Nanos> parseTimeOfDay(std::string_view text) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789:.,"), text.size());
    auto time = parseClock(std::string(text.substr(0, end)));
    const std::string suffix = lowercase(trimmed(text.substr(end)));
    if (time && (suffix == "am" || suffix == "pm")) {
        return *time % (day / 2) + (suffix == "pm" ? day / 2 : 0);
    }
    if (time && suffix.size() >= 3 && (suffix[0] == '+' || suffix[0] == '-')) {
        const std::string minutes = suffix.size() >= 5 ? suffix.substr(suffix.size() - 2) : "00";
        *time -= (suffix[0] == '+' ? 1 : -1) * parseClock(suffix.substr(1, 2) + ":" + minutes).value_or(0);
    }
    return time;
}

} // namespace

std::optional<Nanos> parseTimestamp(std::string_view text) {
    text = trimmed(text);
    if (const auto number = parseNumber(text)) {
        const double seconds = *number > 1e12 ? *number / 1000 : *number;
        return seconds > 1e9 && seconds < 4e9 ? std::optional(std::llround(seconds * 1e3) * millisecond)
                                              : std::nullopt;
    }
    const std::size_t split = text.find_first_of(" T_");
    if (split == std::string_view::npos || split == 0 || contains(text.substr(0, split), ":")) {
        return parseTimeOfDay(text);
    }
    const auto date = parseDate(text.substr(0, split));
    const auto time = parseTimeOfDay(trimmed(text.substr(split + 1)));
    return date && time ? std::optional(*date + *time) : std::nullopt;
}

} // namespace stepscope
