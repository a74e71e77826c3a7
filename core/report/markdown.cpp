#include "core/report/markdown.h"

#include "core/base/resources.h"
#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/report/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace stepscope {
namespace {

constexpr std::string_view pathDelimiters = " \t\r\n\"'`()[]<>,;=|";
constexpr std::string_view pathSeparators = "/\\";

bool startsLikePath(std::string_view word) {
    const bool drive = word.size() > 2 && word[1] == ':' && pathSeparators.find(word[2]) != std::string::npos;
    const bool relative = word.starts_with("./") || word.starts_with("../") || word.starts_with('~');
    const bool address = contains(word, "://") && !word.starts_with("http");
    const bool nested = std::ranges::count(word, '/') > 1 && !contains(word, "://") && contains(word, ".");
    return (word.size() > 1 && word.starts_with('/')) || drive || relative || address || nested ||
           word.find(":/") < word.find("://");
}

std::string_view lastPathPart(std::string_view path) {
    const std::size_t end = path.find_last_not_of(pathSeparators);
    if (end == std::string::npos) {
        return path;
    }
    path = path.substr(0, end + 1);
    const std::size_t cut = path.find_last_of(pathSeparators);
    const std::string_view parent = path.substr(0, cut);
    // The last part of a home folder is the user's name.
    if (parent == "/home" || parent.ends_with("Users")) {
        return "~";
    }
    return cut == std::string::npos ? path : path.substr(cut + 1);
}

/// Where the path at the start of `text` ends. A folder's name may hold spaces, so a word with a separator
/// among the next few continues a path that has not reached a file name.
std::size_t pathLength(std::string_view text) {
    std::size_t end = std::min(text.find_first_of(pathDelimiters), text.size());
    std::size_t probe = end;
    for (int words = 0; words < 3 && probe < text.size() && text[probe] == ' '; ++words) {
        const std::size_t next = std::min(text.find_first_of(pathDelimiters, probe + 1), text.size());
        const std::string_view word = text.substr(probe + 1, next - probe - 1);
        if (lastPathPart(text.substr(0, probe)).find('.') != std::string::npos || word.starts_with('/')) {
            break;
        }
        if (word.find_first_of(pathSeparators) != std::string::npos && !word.ends_with("/s") &&
            !word.starts_with("s/it")) {
            end = next;
            words = -1;
        }
        probe = next;
    }
    return end;
}

/// Keeps `code spans` where they pair up, and lets nothing else act as Markdown or HTML.
std::string markdownText(std::string_view raw) {
    const std::string text = withoutPrivateParts(raw);
    const bool spans = std::ranges::count(text, '`') % 2 == 0 && !contains(text, "``");
    constexpr std::string_view special = "\\`*_[]<>#~&@$";
    std::string result;
    bool inCode = false;
    for (const char character : text) {
        if (character == '`' && spans) {
            inCode = !inCode;
        } else if (character == '|' || (!inCode && special.find(character) != std::string::npos)) {
            result += '\\';
        }
        result += std::iscntrl(static_cast<unsigned char>(character)) != 0 ? ' ' : character;
    }
    return result;
}

std::string markdownRow(const std::vector<std::string>& cells) {
    std::string row = "|";
    for (const std::string& cell : cells) {
        row += " " + markdownText(cell) + " |";
    }
    return row + "\n";
}

std::string markdownTable(const TextTable& table) {
    if (table.rows.empty()) {
        return {};
    }
    std::string text = markdownRow(table.header) + "|---|";
    for (std::size_t column = 1; column < table.header.size(); ++column) {
        text += table.numeric ? "---:|" : "---|";
    }
    text += "\n";
    for (const auto& row : table.rows) {
        text += markdownRow(row);
    }
    return text + "\n";
}

struct MarkdownLayout {
    std::string operator()(const Paragraph& paragraph) const {
        std::string text;
        for (const Phrase& phrase : paragraph.phrases) {
            const bool isStrong =
                phrase.style == Phrase::Style::Strong || paragraph.role != Paragraph::Role::Body;
            text += isStrong && !phrase.text.empty() ? "**" + markdownText(phrase.text) + "**"
                                                     : markdownText(phrase.text);
        }
        return text + "\n\n";
    }

    std::string operator()(const FindingEntry& entry) const {
        std::string text =
            fmt::format("- **{}:** {}\n", labelOf(entry.finding->severity), markdownText(entry.summary));
        for (const auto& [label, detail] : entry.details) {
            text += fmt::format("  - {}: {}\n", label, markdownText(detail));
        }
        return text + "\n";
    }

    std::string operator()(const TextTable& table) const { return markdownTable(table); }
    std::string operator()(const BarData& bars) const {
        return bars.illustrates ? "" : markdownTable(asTable(bars));
    }
    std::string operator()(const RunRows& /*rows*/) const { return ""; }
};

} // namespace

std::string withoutPrivateParts(std::string_view text) {
    const std::string masked = maskSecrets(text);
    std::string_view rest = masked;
    std::string result;
    while (!rest.empty()) {
        const std::string_view word =
            rest.substr(0, std::max<std::size_t>(rest.find_first_of(pathDelimiters), 1));
        const bool path = startsLikePath(word);
        const std::size_t length = path ? pathLength(rest) : word.size();
        result += path ? lastPathPart(rest.substr(0, length)) : word;
        rest.remove_prefix(length);
    }
    return result;
}

std::string markdownSummary(const RunSet& set) {
    std::string text = "## Training speed\n\n";
    for (const Section& section : buildDocument(set, postOutline)) {
        text += section.title.empty() ? "" : "### " + section.title + "\n\n";
        for (const Block& block : section.blocks) {
            text += std::visit(MarkdownLayout(), block);
        }
    }
    return text + fmt::format("Measured with Stepscope {}.\n", productVersion());
}

} // namespace stepscope
