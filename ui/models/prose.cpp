#include "ui/models/prose.h"

#include "core/base/text.h"
#include "core/jobs/try_fix.h"

namespace stepscope::ui {

QString Prose::paragraph(const QString& richText, int spaceAbove, int pixels) {
    const QString size = pixels > 0 ? QString("; font-size:%1px").arg(pixels) : "";
    return QString("<p style='margin:%1px 0 0 0%2'>").arg(spaceAbove).arg(size) + richText + "</p>";
}

QString Prose::muted(const QString& richText) const {
    return coloured(richText, theme_.muted);
}

QString Prose::link(const QString& target, const QString& text) const {
    return QString("<a href='%1' style='color:%2; text-decoration:none; font-weight:600'>%3</a>")
        .arg(target, theme_.accent.name(), QString(text).replace(' ', "&nbsp;"));
}

QString Prose::sentence(std::string_view text) const {
    const QStringList parts = html(text).replace('\n', "<br>").split('`');
    if (parts.size() % 2 == 0) {
        return parts.join('`');
    }
    const QString code = "<span style=\"font-family:'DejaVu Sans Mono',monospace; font-size:" +
                         QString(medium_ == Medium::Window ? "12" : "10") +
                         "px; background:" + theme_.tint(theme_.muted, 0.12).name() + "\">";
    QString result;
    for (qsizetype index = 0; index < parts.size(); ++index) {
        result += index % 2 == 0 ? parts[index] : code + parts[index] + "</span>";
    }
    return result;
}

QString Prose::phrases(const std::vector<Phrase>& phrases) const {
    constexpr qsizetype maxNameLength = 80;
    QString text;
    for (const Phrase& phrase : phrases) {
        switch (phrase.style) {
        case Phrase::Style::Plain: text += sentence(phrase.text); break;
        case Phrase::Style::Strong:
            text += "<b>" + shortened(qt(phrase.text), maxNameLength).toHtmlEscaped() + "</b>";
            break;
        case Phrase::Style::Muted: text += muted(sentence(phrase.text)); break;
        case Phrase::Style::Bad: text += coloured(html(phrase.text), theme_.bad); break;
        case Phrase::Style::RunDot: text += coloured("●", theme_.run(phrase.colour)) + "&nbsp;"; break;
        }
    }
    return text;
}

QString Prose::badge(Severity severity) const {
    const QColor colour = theme_.of(severity);
    return QString("<span style='color:%1; background:%2; font-weight:600'>&nbsp;%3&nbsp;</span>&nbsp; ")
        .arg(colour.name(), theme_.tint(colour, 0.14).name(), qt(labelOf(severity)));
}

QString Prose::findingLinks(const RunSet& set, std::size_t run, std::size_t index) const {
    const QString place = QString("%1/%2").arg(run).arg(index);
    const Run& whole = set.runs[run].whole();
    QString links = link("evidence:" + place, "Show evidence");
    const Finding& finding = set.runs[run].analysis().findings[index];
    const auto fix = proposeFix(whole, finding);
    const std::string change = fix ? fix->change : joined(changesToApply(whole, finding), " ");
    if (!change.empty() && whole.info.status != RunStatus::Running) {
        links += muted(" · ") + link("fix:" + place, "Try this fix") + " " + muted("(" + html(change) + ")");
    }
    return links;
}

QString Prose::finding(const FindingEntry& entry, const RunSet& set) const {
    QString text = paragraph(badge(entry.finding->severity) + phrases(entry.owner) + "<b>" +
                                 sentence(entry.summary) + "</b>",
                             medium_ == Medium::Paper ? 7 : 10);
    for (const auto& [label, detail] : entry.details) {
        text += paragraph(muted(html(label) + ": ") + sentence(detail), medium_ == Medium::Paper ? 2 : 3);
    }
    if (medium_ == Medium::Paper) {
        return text;
    }
    auto places = entry.alsoIn;
    places.emplace(places.begin(), entry.run, entry.index);
    QStringList links;
    for (const auto& [run, index] : places) {
        const ShownRun& owner = set.runs[run];
        links << (places.size() == 1
                      ? ""
                      : phrases({{"", Phrase::Style::RunDot, owner.colour}}) +
                            muted(shortened(qt(owner.label), 30).toHtmlEscaped()) + ":&nbsp;") +
                     findingLinks(set, run, index);
    }
    return text + paragraph(links.join(" &nbsp; "));
}

QString Prose::layOut(const Block& block, const RunSet& set) const {
    if (const auto* entry = std::get_if<FindingEntry>(&block)) {
        return finding(*entry, set);
    }
    if (const auto* rows = std::get_if<TextTable>(&block)) {
        return table(*rows);
    }
    const auto* text = std::get_if<Paragraph>(&block);
    if (text == nullptr) {
        return {};
    }
    const QString content = phrases(text->phrases);
    switch (text->role) {
    case Paragraph::Role::Title: return paragraph("<b>" + content + "</b>", 0, 18);
    case Paragraph::Role::Verdict: return paragraph("<b>" + content + "</b>", 0, 16);
    case Paragraph::Role::Subheading: return paragraph(content, 10, medium_ == Medium::Paper ? 12 : 0);
    case Paragraph::Role::Footnote: return paragraph(muted(content), 5, 9);
    default: return paragraph(content, 4);
    }
}

QString Prose::layOut(const Document& document, const RunSet& set) const {
    QString text;
    for (const Section& section : document) {
        if (!section.title.empty()) {
            text += paragraph("<b>" + html(section.title) + "</b>", text.isEmpty() ? 0 : 20, 14);
        }
        for (const Block& block : section.blocks) {
            text += layOut(block, set);
        }
    }
    return text;
}

QString Prose::table(const TextTable& table) const {
    const auto rowOfCells = [&](const std::vector<std::string>& cells, const QColor& colour) {
        QString row = "<tr>";
        for (std::size_t column = 0; column < cells.size(); ++column) {
            const bool figure = table.numeric && column > 0;
            row += QString(
                       "<td align=%1 style='color:%2; border-bottom:1px solid %3; padding:3px 0 3px %4px%5'>")
                       .arg(figure ? "right" : "left", colour.name(), theme_.grid.name(),
                            column > 0 ? "12" : "0",
                            figure && &cells != &table.header ? "; white-space:nowrap" : "") +
                   sentence(cells[column]) + "</td>";
        }
        return row + "</tr>";
    };
    QString text = "<table width=100% cellspacing=0 style='margin-top:6px; border-collapse:collapse'>" +
                   rowOfCells(table.header, theme_.muted);
    for (const auto& row : table.rows) {
        text += rowOfCells(row, theme_.text);
    }
    return text + "</table>";
}

} // namespace stepscope::ui
