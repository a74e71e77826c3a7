#include "ui/models/prose.h"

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

QString Prose::findingLinks(const FindingEntry& entry, const RunSet& set) const {
    if (medium_ == Medium::Paper) {
        return {};
    }
    const QString place = QString("%1/%2").arg(entry.run).arg(entry.index);
    const Run& run = set.runs[entry.run].whole();
    QString links = "&nbsp; " + link("evidence:" + place, "Show evidence");
    if (const auto fix = proposeFix(run, *entry.finding); fix && run.info.status != RunStatus::Running) {
        links +=
            muted(" · ") + link("fix:" + place, "Try this fix") + " " + muted("(" + html(fix->change) + ")");
    }
    return links;
}

QString Prose::finding(const FindingEntry& entry, const RunSet& set) const {
    QStringList details;
    for (const auto& [label, text] : entry.details) {
        details << muted(qt(label) + ": ") + sentence(text);
    }
    const QString lead = badge(entry.finding->severity) + phrases(entry.owner);
    if (entry.isLead) {
        // In the window the fix is a click away.
        const bool showsFix = entry.summary.empty() || medium_ == Medium::Paper;
        return paragraph(lead + sentence(entry.summary) + " " + (showsFix ? details.join(" ") : "") +
                             findingLinks(entry, set),
                         6);
    }
    QString text = paragraph(lead + "<b>" + sentence(entry.summary) + "</b>", 10);
    for (qsizetype index = 0; index < details.size(); ++index) {
        text += paragraph(details[index] + (index == 0 ? findingLinks(entry, set) : ""));
    }
    return text;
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
                            column > 0 ? "12" : "0", figure ? "; white-space:nowrap" : "") +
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
