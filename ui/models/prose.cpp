#include "ui/models/prose.h"

#include "core/base/units.h"
#include "core/jobs/finetune_job.h"
#include "core/jobs/try_fix.h"
#include "core/report/metrics.h"

#include <algorithm>

namespace stepscope::ui {
namespace {

QString coloured(const QString& richText, const QColor& colour) {
    return "<span style='color:" + colour.name() + "'>" + richText + "</span>";
}

QString runDots(const RunSet& set, const std::vector<std::size_t>& runs, const Theme& theme) {
    QString dots;
    for (const std::size_t run : runs) {
        dots += coloured("●", theme.run(set.runs[run].colour));
    }
    return dots + "&nbsp;<b>" + (set.runs.size() == 2 ? "Both" : QString::number(runs.size())) +
           " runs</b>: ";
}

/// How the fix turned out, where `after` is `before` run again with the fix for one of its findings.
std::string triedFixSummary(const Analysis& before, const Analysis& after) {
    const auto spec = specOfRun(after.run);
    for (const Finding& finding : before.findings) {
        const auto fix = proposeFix(before.run, finding);
        if (fix && fix->spec == spec && after.run.info.status != RunStatus::Running) {
            return judgeFix(before, finding, after).summary;
        }
    }
    return {};
}

} // namespace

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

QString Prose::runName(const ShownRun& run) const {
    constexpr qsizetype longest = 80;
    return coloured("●", theme_.run(run.colour)) + "&nbsp;<b>" +
           shortened(run.name(), longest).toHtmlEscaped() + "</b>";
}

QString Prose::badge(Severity severity) const {
    const QColor colour = theme_.of(severity);
    return QString("<span style='color:%1; background:%2; font-weight:600'>&nbsp;%3&nbsp;</span>&nbsp; ")
        .arg(colour.name(), theme_.tint(colour, 0.14).name(), qt(labelOf(severity)));
}

QString Prose::comparisonVerdict(const RunSet& set, std::size_t run) const {
    const Comparison& comparison = set.comparisons[run - 1];
    if (set.runs.size() == 2) {
        const QString speedup = html(describeSpeedup(comparison));
        return paragraph("<b>" + html(comparison.headline) + "</b>", 0, 18) +
               paragraph(sentence(comparison.explanation) +
                             (speedup.isEmpty() ? "" : " " + muted("Speed-up " + speedup + ".")),
                         4);
    }
    // With many runs, the reasons would push everything else out of sight; they follow further down.
    const QString reason = set.runs.size() <= 3 ? " " + sentence(comparison.explanation) : "";
    return paragraph(coloured("●", theme_.run(set.runs[run].colour)) + "&nbsp;" + html(comparison.headline) +
                     muted(reason));
}

QStringList Prose::verdict(const RunSet& set) const {
    QStringList parts;
    if (set.runs.size() == 1) {
        parts << paragraph("<b>" + sentence(set.runs.front().analysis().verdict) + "</b>", 0, 16);
    }
    if (set.runs.size() > 2) {
        const auto best = std::ranges::max_element(set.comparisons, {}, [](const Comparison& comparison) {
            return comparison.verdict == Verdict::Faster ? comparison.speedup.value_or(0) : 0;
        });
        const QString lead = best->verdict == Verdict::Faster
                                 ? html(best->name) + " gains the most over the baseline, "
                                 : "No run is clearly faster than the baseline, ";
        parts << paragraph("<b>" + lead + set.runs.front().name().toHtmlEscaped() + ".</b>", 0, 18);
    }
    for (std::size_t run = 1; run < set.runs.size(); ++run) {
        parts << comparisonVerdict(set, run);
        if (const std::string tried = triedFixSummary(set.runs.front().analysis(), set.runs[run].analysis());
            !tried.empty()) {
            parts << paragraph("<b>Tried fix:</b> " + sentence(tried), 6);
        }
    }
    for (const ShownRun& run : set.runs) {
        if (const RunInfo& info = run.whole().info; info.status != RunStatus::Complete) {
            const QString state =
                info.status == RunStatus::Running ? "still running" : qt(labelOf(info.status)).toLower();
            parts << paragraph(runName(run) + muted(": " + state + ". ") +
                               coloured(shortened(qt(info.statusMessage), 400).toHtmlEscaped(),
                                        info.status == RunStatus::Cancelled ? theme_.muted : theme_.bad));
        }
    }
    return parts;
}

QString Prose::findingLinks(const RunSet& set, std::size_t run, std::size_t finding) const {
    if (medium_ == Medium::Paper) {
        return {};
    }
    const QString place = QString("%1/%2").arg(run).arg(finding);
    const ShownRun& shown = set.runs[run];
    QString links = "&nbsp; " + link("evidence:" + place, "Show evidence");
    const auto fix = proposeFix(shown.whole(), shown.analysis().findings[finding]);
    if (fix && shown.whole().info.status != RunStatus::Running) {
        links +=
            muted(" · ") + link("fix:" + place, "Try this fix") + " " + muted("(" + html(fix->change) + ")");
    }
    return links;
}

QStringList Prose::leadingFindings(const RunSet& set, std::size_t limit) const {
    struct Place {
        std::size_t run;
        std::size_t index;
        std::vector<std::size_t> sharedBy; ///< The runs that have the very same finding.
    };
    std::vector<Place> places;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        const auto& findings = set.runs[run].analysis().findings;
        for (std::size_t index = 0; index < findings.size(); ++index) {
            const auto same = std::ranges::find(places, findings[index].summary, [&](const Place& place) {
                return set.runs[place.run].analysis().findings[place.index].summary;
            });
            if (findings[index].severity != Severity::Hint) {
                (same != places.end() ? *same : places.emplace_back(Place{run, index, {}}))
                    .sharedBy.push_back(run);
            }
        }
    }
    // Every run's first finding comes before any run's second.
    std::ranges::stable_sort(places, {}, &Place::index);
    places.resize(std::min(places.size(), limit));
    QStringList lines;
    for (const auto& [run, index, sharedBy] : places) {
        const Analysis& analysis = set.runs[run].analysis();
        const Finding& finding = analysis.findings[index];
        const bool saidAlready =
            set.runs.size() == 1 && analysis.verdict.find(finding.summary) != std::string::npos;
        QString owner = set.runs.size() > 1 ? runName(set.runs[run]) + ": " : "";
        if (sharedBy.size() > 1) {
            owner = runDots(set, sharedBy, theme_);
        }
        QString line = badge(finding.severity) + owner + (saidAlready ? "" : sentence(finding.summary) + " ");
        if (saidAlready || medium_ == Medium::Paper) {
            line += muted("Fix: ") + sentence(finding.fixText);
        }
        lines << paragraph(line + findingLinks(set, run, index), 6);
    }
    return lines;
}

QStringList Prose::findings(const RunSet& set, std::size_t run) const {
    const Analysis& analysis = set.runs[run].analysis();
    QStringList blocks;
    for (std::size_t index = 0; index < analysis.findings.size(); ++index) {
        const Finding& finding = analysis.findings[index];
        QString block = paragraph(badge(finding.severity) + "<b>" + sentence(finding.summary) + "</b>", 10) +
                        paragraph(sentence(finding.evidence) + findingLinks(set, run, index));
        for (const auto& [label, text] : {std::pair{"Fix: ", finding.fixText},
                                          {"Caution: ", finding.caution},
                                          {"Saves: ", describeSaving(finding)}}) {
            if (!text.empty()) {
                block += paragraph(muted(label) + sentence(text));
            }
        }
        blocks << block;
    }
    if (blocks.isEmpty()) {
        blocks << paragraph(muted("No findings in what was measured."), 6);
    }
    return blocks;
}

QStringList Prose::caveats(const Analysis& analysis) const {
    QStringList lines;
    for (const Note& note : analysis.run.notes) {
        const QString count = note.count > 1 ? " (" + qt(formatCount(note.count)) + " times)" : "";
        lines << paragraph(sentence(note.text) + count);
    }
    std::map<std::string, QStringList> rulesByReason;
    for (const Abstention& abstention : analysis.abstentions) {
        rulesByReason[abstention.remedy] << html(abstention.id).replace('_', ' ');
    }
    for (const auto& [reason, rules] : rulesByReason) {
        lines << paragraph("Not checked: " + rules.join(", ") + ". " + muted(sentence(reason)));
    }
    return lines;
}

QStringList Prose::expectedSpeed(const ExpectedSpeed& speed) const {
    QStringList parts{paragraph(sentence(speed.verdict), 4)};
    for (const std::string& line : speed.arithmetic) {
        parts << paragraph(muted(sentence(line)));
    }
    if (!speed.basis.empty()) {
        parts << paragraph(muted("Basis of the range: " + sentence(speed.basis)));
    }
    return parts;
}

QString Prose::table(const TextTable& table) const {
    if (table.rows.empty()) {
        return {};
    }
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
