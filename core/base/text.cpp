#include "core/base/text.h"

#include <algorithm>

namespace stepscope {
namespace {

bool isContinuation(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

/// The length of the UTF-8 character that starts the text, or 0 if it is ill-formed.
std::size_t characterLength(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) {
        return 1;
    }
    const std::size_t length = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
    if (lead < 0xC2 || lead > 0xF4 || text.size() < length ||
        !std::ranges::all_of(text.substr(1, length - 1), isContinuation)) {
        return 0;
    }
    const auto next = static_cast<unsigned char>(text[1]);
    const bool overlong = (lead == 0xE0 && next < 0xA0) || (lead == 0xF0 && next < 0x90);
    const bool outOfRange = (lead == 0xED && next > 0x9F) || (lead == 0xF4 && next > 0x8F);
    return overlong || outOfRange ? 0 : length;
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

bool isUtf8(std::string_view text) {
    while (!text.empty()) {
        const std::size_t length = characterLength(text);
        if (length == 0) {
            return false;
        }
        text.remove_prefix(length);
    }
    return true;
}

std::string validUtf8(std::string_view text) {
    if (isUtf8(text)) {
        return std::string(text);
    }
    std::string result;
    while (!text.empty()) {
        const std::size_t length = characterLength(text);
        result += length == 0 ? "\uFFFD" : text.substr(0, length);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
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

std::string printable(std::string_view text) {
    std::string result = validUtf8(text);
    for (std::size_t index = 0; index < result.size(); ++index) {
        const auto byte = static_cast<unsigned char>(result[index]);
        if ((byte < 0x20 && byte != '\n') || byte == 0x7F) {
            result[index] = ' ';
        } else if (byte == 0xC2 && static_cast<unsigned char>(result[index + 1]) < 0xA0) {
            result.replace(index, 2, " ");
        }
    }
    return result;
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
