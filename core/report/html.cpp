#include "core/report/html.h"

#include "core/base/resources.h"
#include "core/base/text.h"
#include "core/report/html_charts.h"
#include "core/report/html_text.h"
#include "core/report/paper.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

/// Leaves room within 1 MB for the styles, the script and the headings.
constexpr std::size_t maxBlockBytes = 950'000;

std::string htmlSentence(std::string_view text, std::size_t limit = 2000) {
    const std::string safe = htmlText(text, limit);
    const auto parts = splitAt(safe, '`');
    std::string html;
    for (std::size_t index = 0; index < parts.size(); ++index) {
        html += index % 2 == 0 ? std::string(parts[index]) : fmt::format("<code>{}</code>", parts[index]);
    }
    return parts.size() % 2 == 0 ? safe : html;
}

std::string htmlPhrases(const std::vector<Phrase>& phrases) {
    std::string html;
    for (const Phrase& phrase : phrases) {
        switch (phrase.style) {
        case Phrase::Style::Plain: html += htmlSentence(phrase.text); break;
        case Phrase::Style::Strong: html += "<b>" + htmlText(phrase.text) + "</b>"; break;
        case Phrase::Style::Muted:
            html += R"(<span class="muted">)" + htmlSentence(phrase.text) + "</span>";
            break;
        case Phrase::Style::Bad:
            html += R"(<span class="bad">)" + htmlText(phrase.text, 2000) + "</span>";
            break;
        case Phrase::Style::RunDot: html += htmlSwatch({phrase.colour}); break;
        }
    }
    return html;
}

struct HtmlLayout {
    std::string operator()(const Paragraph& paragraph) const {
        using Role = Paragraph::Role;
        const char* kind = paragraph.role == Role::Title || paragraph.role == Role::Verdict ? "verdict"
                           : paragraph.role == Role::Footnote                               ? "footnote"
                           : paragraph.role == Role::Subheading                             ? "subheading"
                                                                                            : "";
        return fmt::format(R"(<p class="{}">{}</p>)", kind, htmlPhrases(paragraph.phrases));
    }

    std::string operator()(const FindingEntry& entry) const {
        const Severity severity = entry.finding->severity;
        std::string html = fmt::format(
            R"(<div class="finding"><p><span class="badge {}">{}</span> {}<b>{}</b></p>)", keyOf(severity),
            labelOf(severity), htmlPhrases(entry.owner), htmlSentence(entry.summary));
        for (const auto& [label, detail] : entry.details) {
            html += fmt::format(R"(<p><span class="muted">{}:</span> {}</p>)", htmlText(label),
                                htmlSentence(detail));
        }
        return html + "</div>";
    }

    std::string operator()(const TextTable& table) const {
        const auto row = [](const std::vector<std::string>& cells, std::string_view tag) {
            std::string html = "<tr>";
            for (const std::string& cell : cells) {
                html += fmt::format("<{0}>{1}</{0}>", tag, htmlSentence(cell, 300));
            }
            return html + "</tr>";
        };
        std::string html = row(table.header, "th");
        for (const auto& cells : table.rows) {
            html += row(cells, "td");
        }
        return fmt::format(R"(<div class="wide"><table class="{}">{}</table></div>)",
                           table.numeric ? "figures" : "", html);
    }

    std::string operator()(const BarData& bars) const { return htmlBars(bars); }
    std::string operator()(const RunRows& rows) const { return htmlRows(rows); }
};

std::string htmlBlocks(const Section& section, std::size_t& bytesLeft) {
    std::string html;
    bool isCut = false;
    for (const Block& block : section.blocks) {
        if (const std::string more = std::visit(HtmlLayout(), block); more.size() <= bytesLeft) {
            html += more;
            bytesLeft -= more.size();
        } else {
            isCut = true;
        }
    }
    return html +
           (isCut
                ? R"(<p class="footnote">Part of this is too long for the page. <code>stepscope show --json</code> has all of it.</p>)"
                : "");
}

} // namespace

std::string htmlReport(const RunSet& set, const FixJudge& judge) {
    const PaperReport report = paperReport(set, judge);
    std::size_t bytesLeft = maxBlockBytes;
    std::string body;
    for (const Section& section : report.firstPage) {
        body += "<section>" + (section.title.empty() ? "" : "<h2>" + htmlText(section.title) + "</h2>") +
                htmlBlocks(section, bytesLeft) + "</section>\n";
    }
    for (const Section& section : report.rest) {
        body += fmt::format("<details><summary>{}</summary>{}</details>\n", htmlText(section.title),
                            htmlBlocks(section, bytesLeft));
    }
    std::vector<std::string> names;
    std::ranges::transform(set.runs, std::back_inserter(names), &ShownRun::label);
    // The two further classes keep a notebook's MathJax away from dollar signs.
    return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,"><title>{} - Stepscope</title></head>
<body><div class="stepscope tex2jax_ignore mathjax_ignore"><style>{}</style>
{}<p class="footnote">Measured with Stepscope {}.</p><script>{}</script></div></body></html>
)",
                       htmlText(listed(names), 100), resources().at("report.css"), body, productVersion(),
                       resources().at("report.js"));
}

} // namespace stepscope
