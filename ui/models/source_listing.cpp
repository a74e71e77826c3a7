#include "ui/models/source_listing.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

#include <set>

namespace stepscope::ui {
namespace {

/// One function's lines.
struct Listing {
    std::map<int, double> times;
    double total = 0;
};

using Listings = std::map<std::pair<std::string, std::string>, Listing>; // By file and function.

Listings listingsOf(const Analysis& analysis, const std::string& module) {
    Listings listings;
    const auto add = [&](const CodePlace& place, double time) {
        for (const SourceLine* line : {&place.line, &place.library}) {
            if (!line->file.empty()) {
                Listing& listing = listings[{line->file, line->function}];
                listing.times[line->line] += time;
                listing.total += time;
            }
        }
    };
    const std::vector<std::string> within = modulesWithin(analysis.code, module);
    const std::set<std::string> wanted(within.begin(), within.end());
    const CodeProfile& code = analysis.run.code;
    for (std::size_t index = 0; index < analysis.code.costs.size(); ++index) {
        if (const CodePlace& place = code.places[code.costs[index].place]; wanted.contains(place.module)) {
            add(place, analysis.code.costs[index].total());
        }
    }
    for (const LineTime& line :
         module.empty() ? std::span(analysis.code.lines) : std::span<const LineTime>()) {
        add(line.place, line.time);
    }
    return listings;
}

QString listingRows(const SourceText& source, const std::string& file, const Listing& listing, double minTime,
                    double step) {
    const Theme& theme = Theme::current();
    std::map<int, std::string> shown;
    for (const auto& [line, time] : listing.times) {
        if (time >= minTime) {
            shown.try_emplace(line);
            for (auto near = source.lower_bound({file, line - 1});
                 near != source.upper_bound({file, line + 1}); ++near) {
                shown[near->first.second] = near->second;
            }
        }
    }
    std::erase_if(shown, [&](const auto& line) {
        return trimmed(line.second).empty() && !listing.times.contains(line.first);
    });
    std::size_t indent = std::string::npos;
    for (const auto& [line, text] : shown) {
        indent = std::min(indent, text.find_first_not_of(" \t"));
    }
    QString rows;
    for (const auto& [line, text] : shown) {
        const double time = listing.times.contains(line) ? listing.times.at(line) : 0;
        const bool isHot = time >= minTime;
        const QColor wash = theme.tint(theme.bad, isHot ? 0.04 + 0.4 * std::min(time / step, 1.0) : 0);
        const QString code =
            text.empty() ? "source not stored" : html(text.substr(std::min(indent, text.size())));
        rows += "<tr bgcolor='" + wash.name() + "'><td align='right' width='62' style='white-space:pre'>" +
                (isHot ? qt(formatDuration(time)) : "") +
                "</td><td align='right' width='40' style='white-space:pre'>" +
                coloured(QString::number(line), theme.muted) +
                "&nbsp;</td><td style='white-space:pre-wrap; font-family:monospace; font-size:11px'>" +
                coloured(code, isHot && !text.empty() ? theme.text : theme.muted) + "</td></tr>";
    }
    return rows;
}

} // namespace

QString sourceListing(const Analysis& analysis, const std::string& module) {
    constexpr std::size_t maxFunctions = 12;
    const Listings listings = listingsOf(analysis, module);
    std::multimap<double, const Listings::value_type*, std::greater<>> byTime;
    for (const auto& entry : listings) {
        byTime.emplace(entry.second.total, &entry);
    }
    QStringList parts;
    const double step = analysis.summary.steps.mean.value_or(1);
    for (const auto& [time, entry] : byTime) {
        const auto& [file, function] = entry->first;
        const QString rows =
            listingRows(analysis.run.code.source, file, entry->second, 0.01 * byTime.begin()->first, step);
        if (time > 0 && !rows.isEmpty() && std::cmp_less(parts.size(), maxFunctions)) {
            parts << "<p style='margin:0 0 3px 0'><b>" +
                         html(std::filesystem::path(file).filename().string()) + "</b> " +
                         coloured(function.starts_with('<') ? "" : html(function), Theme::current().muted) +
                         "</p><table width='100%' cellspacing='0' cellpadding='1'>" + rows + "</table>";
        }
    }
    if (!parts.isEmpty()) {
        return parts.join("<p style='font-size:4px; margin:0'>&nbsp;</p>");
    }
    return coloured(analysis.run.info.kind == RunKind::Finetune
                        ? "The LibTorch engine runs no Python, so it has no lines."
                        : "No lines were captured. Record the script with stepscope record, or a trace with "
                          "with_stack=True.",
                    Theme::current().muted);
}

} // namespace stepscope::ui
