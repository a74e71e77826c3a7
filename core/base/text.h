#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// None of these depends on the locale.
namespace stepscope {

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);
std::string capitalised(std::string text);

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}
bool containsAny(std::string_view text, std::initializer_list<std::string_view> parts);

std::vector<std::string_view> splitAt(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);
/// "a, b and c".
std::string listed(const std::vector<std::string>& parts);

void appendUtf8(std::string& text, char32_t codePoint);
constexpr bool isHighSurrogate(char32_t unit) {
    return unit >= 0xD800 && unit < 0xDC00;
}
constexpr char32_t fromSurrogates(char32_t high, char32_t low) {
    return 0x10000 + ((high & 0x3FFU) << 10U) + (low & 0x3FFU);
}
/// At most `limit` characters, ending in an ellipsis where cut.
std::string shortened(std::string_view text, std::size_t limit);

// These two need utfcpp, so the worker cannot call them.
/// With U+FFFD in place of each sequence that is not UTF-8.
std::string validUtf8(std::string_view text);
/// Valid UTF-8 with no control characters but line breaks, so that it cannot drive a terminal.
std::string printable(std::string_view text);

} // namespace stepscope
