#include "core/base/text.h"

#include <algorithm>

namespace stepscope {
namespace {

bool isContinuation(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

} // namespace

std::string lowercase(std::string_view text) {
    std::string result(text);
    for (char& letter : result) {
        if (letter >= 'A' && letter <= 'Z') {
            letter = static_cast<char>(letter - 'A' + 'a');
        }
    }
    return result;
}

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const std::size_t first = text.find_first_not_of(blanks);
    return first == std::string_view::npos ? ""
                                           : text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string capitalised(std::string text) {
    if (!text.empty() && text[0] >= 'a' && text[0] <= 'z') {
        text[0] = static_cast<char>(text[0] - 'a' + 'A');
    }
    return text;
}

bool containsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

std::vector<std::string_view> splitAt(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (std::size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
        parts.push_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.push_back(text);
    return parts;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
    std::string result;
    for (std::size_t index = 0; index < parts.size(); ++index) {
        result.append(index == 0 ? "" : separator).append(parts[index]);
    }
    return result;
}

std::string listed(const std::vector<std::string>& parts) {
    if (parts.size() < 2) {
        return joined(parts, "");
    }
    return joined({parts.begin(), parts.end() - 1}, ", ") + " and " + parts.back();
}

void appendUtf8(std::string& text, char32_t codePoint) {
    if (codePoint < 0x80) {
        text += static_cast<char>(codePoint);
        return;
    }
    const unsigned following = codePoint < 0x800 ? 1 : (codePoint < 0x10000 ? 2 : 3);
    text += static_cast<char>((0xFF80U >> following) | (codePoint >> (6 * following)));
    for (unsigned left = following; left > 0; --left) {
        text += static_cast<char>(0x80U | ((codePoint >> (6 * (left - 1))) & 0x3FU));
    }
}

std::string shortened(std::string_view text, std::size_t limit) {
    std::size_t characters = 0;
    std::size_t cut = 0;
    for (std::size_t index = 0; index < text.size(); ++index) {
        if (isContinuation(text[index])) {
            continue;
        }
        if (++characters > limit) {
            return std::string(text.substr(0, cut)) + "…";
        }
        cut = index;
    }
    return std::string(text);
}

} // namespace stepscope
