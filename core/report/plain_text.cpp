#include "core/report/plain_text.h"

#include "core/base/text.h"
#include "core/report/text_layout.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

struct TerminalLayout {
    std::string indent;

    std::string operator()(const Paragraph& paragraph) const {
        std::string text;
        for (const Phrase& phrase : paragraph.phrases) {
            text += phrase.text;
        }
        return wrapped(paragraph.role == Paragraph::Role::Subheading ? " " : indent,
                       std::string(trimmed(text)));
    }

    std::string operator()(const TextTable& table) const {
        std::vector<TextRow> rows{table.header};
        for (TextRow row : table.rows) {
            std::ranges::transform(row, row.begin(),
                                   [](const std::string& cell) { return shortened(cell, 64); });
            rows.push_back(std::move(row));
        }
        return table.rows.empty()
                   ? ""
                   : tabulated(rows, "l" + std::string(table.header.size(), table.numeric ? 'r' : 'l'));
    }

    std::string operator()(const FindingEntry& entry) const {
        std::string text = wrapped(fmt::format("  {:<10}", keyOf(entry.finding->severity)),
                                   entry.summary + " [" + entry.finding->id + "]");
        for (const auto& [label, detail] : entry.details) {
            text += wrapped(fmt::format("{:12}{:<10}", "", label + ":"), detail);
        }
        return text;
    }

    std::string operator()(const BarData& bars) const {
        return bars.illustrates ? "" : (*this)(asTable(bars));
    }
    std::string operator()(const RunRows& /*rows*/) const { return ""; }
};

} // namespace

std::string plainText(const Document& document) {
    std::vector<std::string> sections;
    for (const Section& section : document) {
        std::string& text = sections.emplace_back(section.title.empty() ? "" : section.title + "\n");
        for (const Block& block : section.blocks) {
            text += std::visit(TerminalLayout{section.title.empty() ? "" : "  "}, block);
        }
    }
    std::erase(sections, "");
    return joined(sections, "\n");
}

} // namespace stepscope
