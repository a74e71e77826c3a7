#include "core/base/json_scanner.h"

#include "core/base/text.h"
#include "core/base/time.h"

#include <charconv>
#include <cmath>

namespace stepscope {
namespace {

/// Whether the text after a quote reads as what follows a string.
bool followsString(std::string_view rest, bool inArray) {
    constexpr std::size_t maxKeyLength = 200;
    JsonScanner ahead(rest.substr(0, maxKeyLength));
    if (ahead.consume(inArray ? ']' : '}')) {
        const char next = ahead.peek();
        return next == ',' || next == '}' || next == ']' || next == '\0';
    }
    if (!ahead.consume(',')) {
        return false;
    }
    if (inArray) {
        return ahead.peek() == '"';
    }
    ahead.key();
    return !ahead.failed();
}

/// A string that ran on into the next event would lose that one too.
bool opensNextObject(std::string_view rest) {
    JsonScanner ahead(rest);
    return ahead.consume(',') && ahead.consume('{') && ahead.peek() == '"';
}

std::optional<char32_t> hexUnit(std::string_view text) {
    std::uint32_t unit = 0;
    const bool valid = text.size() >= 6 && text.starts_with("\\u") &&
                       std::from_chars(text.data() + 2, text.data() + 6, unit, 16).ptr == text.data() + 6;
    return valid ? std::optional<char32_t>(unit) : std::nullopt;
}

bool isDigit(char letter) {
    return letter >= '0' && letter <= '9';
}

} // namespace

std::string_view JsonScanner::lenientString() {
    const char* start = at_;
    for (; at_ != end_; ++at_) {
        if (*at_ == '"' && followsString({at_ + 1, end_}, inArray_)) {
            return {start, at_++};
        }
        if (*at_ == '}' && opensNextObject({at_ + 1, end_})) {
            break;
        }
    }
    return fail();
}

std::string_view JsonScanner::container() {
    const char* start = at_;
    if (*at_ == '{') {
        forEachMember([this](std::string_view) { value(); });
    } else {
        forEachElement([this] { value(); });
    }
    return {start, at_};
}

std::string unescaped(std::string_view raw) {
    constexpr std::string_view letters = "\"\\/bfnrt";
    constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
    std::string text;
    for (std::size_t slash = raw.find('\\'); slash != std::string_view::npos; slash = raw.find('\\')) {
        text += raw.substr(0, slash);
        raw.remove_prefix(slash);
        const std::size_t simple = raw.size() > 1 ? letters.find(raw[1]) : std::string_view::npos;
        if (const auto unit = hexUnit(raw)) {
            const auto low = isHighSurrogate(*unit) ? hexUnit(raw.substr(6)) : std::nullopt;
            appendUtf8(text, low ? fromSurrogates(*unit, *low) : *unit);
            raw.remove_prefix(low ? 12 : 6);
        } else if (simple != std::string_view::npos) {
            text += meanings[simple];
            raw.remove_prefix(2);
        } else {
            text += '\\';
            raw.remove_prefix(1);
        }
    }
    return validUtf8(text.append(raw));
}

std::optional<std::int64_t> parseInteger(std::string_view text) {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    // Tools that hold all numbers as floats write 7.0.
    const std::string_view rest(end, text.data() + text.size());
    return error == std::errc() && (rest.empty() || rest == ".0") ? std::optional(value) : std::nullopt;
}

std::optional<double> parseNumber(std::string_view text) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool valid = error == std::errc() && end == text.data() + text.size() && std::isfinite(value);
    return valid ? std::optional(value) : std::nullopt;
}

std::optional<Nanos> parseMicroseconds(std::string_view text) {
    constexpr Nanos largest = timeLimit / microsecond - 1;
    std::size_t at = 0;
    Nanos time = 0;
    for (; at < text.size() && isDigit(text[at]) && time <= largest; ++at) {
        time = time * 10 + (text[at] - '0');
    }
    if (time > largest) {
        return std::nullopt;
    }
    time *= microsecond;
    if (at > 0 && at < text.size() && text[at] == '.') {
        Nanos place = 100;
        for (++at; at < text.size() && isDigit(text[at]) && place > 0; ++at, place /= 10) {
            time += (text[at] - '0') * place;
        }
        time += at < text.size() && isDigit(text[at]) && text[at] >= '5' ? 1 : 0;
        while (at < text.size() && isDigit(text[at])) {
            ++at;
        }
    }
    if (at > 0 && at == text.size()) {
        return time;
    }
    // A sign or an exponent.
    const auto number = parseNumber(text);
    return number && std::abs(*number) < static_cast<double>(largest)
               ? std::optional<Nanos>(std::llround(static_cast<long double>(*number) * microsecond))
               : std::nullopt;
}

} // namespace stepscope
