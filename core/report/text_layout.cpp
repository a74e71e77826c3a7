#include "core/report/text_layout.h"

#include "core/base/text.h"

#include <algorithm>

namespace stepscope {
namespace {

std::size_t widthOf(std::string_view text) {
    return static_cast<std::size_t>(std::ranges::count_if(
        text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }));
}

} // namespace

std::string wrapped(const std::string& lead, const std::string& text) {
    constexpr std::size_t lineWidth = 100;
    const std::size_t indent = widthOf(lead);
    std::string result = lead;
    std::size_t column = indent;
    for (const std::string_view word : splitAt(text, ' ')) {
        if (column > indent) {
            const bool fits = column + 1 + widthOf(word) <= lineWidth;
            result += fits ? " " : "\n" + std::string(indent, ' ');
            column = fits ? column + 1 : indent;
        }
        result += word;
        column += widthOf(word);
    }
    return result + "\n";
}

std::string tabulated(const std::vector<TextRow>& rows, std::string_view alignment,
                      const std::string& indent) {
    std::vector<std::size_t> widths(alignment.size());
    for (const TextRow& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths.at(column) = std::max(widths.at(column), widthOf(row[column]));
        }
    }
    std::string result;
    for (const TextRow& row : rows) {
        std::string line = indent;
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string padding(widths[column] - widthOf(row[column]), ' ');
            line.append(alignment[column] == 'r' ? padding + row[column] : row[column] + padding)
                .append("  ");
        }
        std::ranges::replace(line, '\n', ' ');
        result.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
    }
    return result;
}

void printText(const std::string& text, std::FILE* stream) {
    std::fputs(printable(text).c_str(), stream);
}

} // namespace stepscope
