#include "core/report/html_text.h"

#include "core/base/text.h"
#include "core/report/palette.h"

#include <fmt/format.h>

namespace stepscope {

std::string htmlText(std::string_view text, std::size_t limit) {
    std::string result;
    for (const char letter : shortened(printable(text), limit)) {
        switch (letter) {
        case '&': result += "&amp;"; break;
        case '<': result += "&lt;"; break;
        case '>': result += "&gt;"; break;
        case '"': result += "&quot;"; break;
        default: result += letter;
        }
    }
    return result;
}

std::string cssColour(const Ink& ink) {
    return fmt::format("#{:06x}{:02x}", colourOf(ink.hue), std::lround(255 * ink.strength));
}

std::string htmlSwatch(const Ink& ink) {
    return fmt::format(R"(<i class="swatch{}" style="background:{}"></i>)",
                       std::holds_alternative<int>(ink.hue) ? " round" : "", cssColour(ink));
}

std::string htmlLegend(const std::vector<LegendEntry>& legend) {
    std::string entries;
    for (const LegendEntry& entry : legend) {
        entries += "<span>" + htmlSwatch(entry.ink) + htmlText(entry.label, 60) + "</span> ";
    }
    return R"(<div class="legend">)" + entries + "</div>";
}

} // namespace stepscope
