#include "core/import/timestamps.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

namespace stepscope {
namespace {

constexpr Nanos wholeDay = 86'400 * second;
constexpr std::string_view decimalDigits = "0123456789";
constexpr std::string_view smallLetters = "abcdefghijklmnopqrstuvwxyz";

/// The stretches of the text that consist of these characters.
std::vector<std::string_view> runsOf(std::string_view text, std::string_view characters) {
    std::vector<std::string_view> runs;
    runs.reserve(4);
    for (std::size_t start = text.find_first_of(characters); start != std::string_view::npos;) {
        const std::size_t end = text.find_first_not_of(characters, start);
        runs.push_back(text.substr(start, end - start));
        start = text.find_first_of(characters, end);
    }
    return runs;
}

int datePart(std::string_view digits) {
    return static_cast<int>(std::min<std::int64_t>(parseInteger(digits).value_or(0), 9999));
}

std::optional<Nanos> midnightOf(int year, int month, int day) {
    year += year < 100 ? 2000 : 0;
    const std::chrono::year_month_day date{std::chrono::year(year),
                                           std::chrono::month(static_cast<unsigned>(std::min(month, 99))),
                                           std::chrono::day(static_cast<unsigned>(std::min(day, 99)))};
    if (!date.ok() || year < 1970 || year > 2100) {
        return std::nullopt;
    }
    return std::chrono::sys_days(date).time_since_epoch().count() * wholeDay;
}

/// From 1, or 0 where the text names none.
int namedMonth(std::string_view text) {
    constexpr std::array<std::string_view, 12> names{"jan", "feb", "mar", "apr", "may", "jun",
                                                     "jul", "aug", "sep", "oct", "nov", "dec"};
    int month = 0;
    for (const std::string_view word : runsOf(text, smallLetters)) {
        const auto* found = std::ranges::find(names, word.substr(0, 3));
        month = found != names.end() ? static_cast<int>(found - names.begin()) + 1 : month;
    }
    return month;
}

/// `date` writes the year after the time.
std::optional<Nanos> parseDate(std::string_view text, std::string_view laterYear, DateOrder order) {
    std::vector<std::string_view> parts = runsOf(text, decimalDigits);
    if (!laterYear.empty()) {
        parts.push_back(laterYear);
    }
    if (parts.size() == 1 && parts[0].size() == 8) {
        parts = {parts[0].substr(0, 4), parts[0].substr(4, 2), parts[0].substr(6)};
    }
    if (parts.size() != 3) {
        const int month = namedMonth(text);
        if (month == 0 || parts.empty() || parts.size() > 2) {
            return std::nullopt;
        }
        if (parts[0].size() == 4) {
            std::ranges::reverse(parts);
        }
        return midnightOf(parts.size() == 2 ? datePart(parts[1]) : 1972, month, datePart(parts[0]));
    }
    const int first = datePart(parts[0]);
    const int middle = datePart(parts[1]);
    const int last = datePart(parts[2]);
    if (parts[0].size() == 4 || order == DateOrder::YearFirst) {
        return midnightOf(first, middle, last);
    }
    const bool monthFirst =
        order == DateOrder::Usual ? contains(text, "/") && first <= 12 : order == DateOrder::MonthFirst;
    return monthFirst ? midnightOf(last, first, middle) : midnightOf(last, middle, first);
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

/// "+02:00", "-0800" or "+03".
std::optional<Nanos> parseZoneOffset(std::string_view word) {
    const std::string minutes(word.size() >= 5 ? word.substr(word.size() - 2) : "00");
    const auto offset = parseClock(std::string(word.substr(1, 2)) + ":" + minutes);
    return offset && word.size() <= 6 ? std::optional(word[0] == '+' ? *offset : -*offset) : std::nullopt;
}

/// Applies what follows the clock: AM or PM, a zone, and a year, which it hands back. False for anything
/// else.
bool applySuffix(std::string_view suffix, Nanos& time, std::string_view& year) {
    for (const std::string_view word : runsOf(suffix, smallLetters)) {
        if (word == "am" || word == "pm") {
            time = time % (wholeDay / 2) + (word == "pm" ? wholeDay / 2 : 0);
        }
    }
    for (const std::string_view word : runsOf(suffix, "+-:0123456789")) {
        if (const auto offset = word[0] == '+' || word[0] == '-' ? parseZoneOffset(word) : std::nullopt) {
            time -= *offset;
        } else if (word.size() == 4 && year.empty() && parseInteger(word)) {
            year = word;
        } else {
            return false;
        }
    }
    return true;
}

/// "2026-04-21_23-08-03" or "20260421T230803", as written for a file's name.
std::optional<Nanos> parseWithoutColons(std::string text) {
    std::erase_if(text, [](char letter) { return contains("-_t. ", {&letter, 1}); });
    if (text.size() != 14 || !parseInteger(text)) {
        return std::nullopt;
    }
    const auto date = parseDate(std::string_view(text).substr(0, 8), "", DateOrder::Usual);
    const auto time = parseClock(text.substr(8, 2) + ":" + text.substr(10, 2) + ":" + text.substr(12));
    return date && time ? std::optional(*date + *time) : std::nullopt;
}

std::optional<Nanos> parseUnixTime(std::string text) {
    std::ranges::replace(text, ',', '.');
    const double number = parseNumber(text).value_or(0);
    for (const double perSecond : {1.0, 1e3, 1e6, 1e9}) {
        if (const double seconds = number / perSecond; seconds > 1e9 && seconds < 4e9) {
            return std::llround(seconds * 1e3) * millisecond;
        }
    }
    return std::nullopt;
}

} // namespace

std::optional<Nanos> parseTimestamp(std::string_view text, DateOrder order) {
    constexpr std::size_t longest = 80;
    if (trimmed(text).size() > longest) {
        return std::nullopt;
    }
    const std::string lower = lowercase(trimmed(text));
    text = lower;
    const std::size_t colon = text.find(':');
    if (colon == std::string_view::npos) {
        const auto time = parseUnixTime(lower);
        return time ? time : parseWithoutColons(lower);
    }
    const std::size_t start = text.substr(0, colon).find_last_not_of(decimalDigits) + 1;
    const std::size_t end =
        text.substr(0, text.find_first_not_of("0123456789:.,", colon)).find_last_of(decimalDigits) + 1;
    auto time = end > colon ? parseClock(lower.substr(start, end - start)) : std::nullopt;
    std::string_view year;
    if (!time || !applySuffix(text.substr(end), *time, year)) {
        return std::nullopt;
    }
    if (text.find_first_not_of("[(") == start && year.empty()) {
        return time;
    }
    const auto date = parseDate(text.substr(0, start), year, order);
    return date ? std::optional(*date + *time) : std::nullopt;
}

bool dependsOnDateOrder(std::string_view text) {
    const std::size_t start = text.find_first_of(decimalDigits);
    const std::size_t end = text.find_first_not_of(decimalDigits, start);
    return end != std::string_view::npos && end - start <= 2 && contains("/.-", text.substr(end, 1));
}

} // namespace stepscope
