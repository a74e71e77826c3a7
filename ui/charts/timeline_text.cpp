#include "ui/charts/timeline_text.h"

#include "core/analysis/dips.h"
#include "core/base/units.h"
#include "ui/charts/timeline_load.h"
#include "ui/charts/timeline_painter.h"
#include "ui/models/prose.h"

namespace stepscope::ui {
namespace {

template <typename Enum, typename ColourOf>
QString legendLine(const QString& title, const std::set<Enum>& values, const ColourOf& colourOf) {
    QString line;
    for (const Enum value : values) {
        line += " &nbsp; " + coloured("■", colourOf(value)) + "&nbsp;" +
                qt(labelOf(value)).replace(' ', "&nbsp;");
    }
    return line.isEmpty() ? line
                          : "<tr><td style='font-size:11px; white-space:nowrap'>" +
                                coloured(title, Theme::current().muted) + "</td><td style='font-size:11px'>" +
                                line + "</td></tr>";
}

void addDipCauses(std::set<IdleCause>& causes, const TimelineRow& row) {
    for (const UtilisationLine* line : {row.curve, row.samples}) {
        for (const Dip& dip : line != nullptr ? std::span(line->dips) : std::span<const Dip>()) {
            if (dip.cause) {
                causes.insert(*dip.cause);
            }
        }
    }
}

} // namespace

QString describeInterval(const RunTimeline& timeline, const TrackInterval& item) {
    const Interval& interval = item.interval;
    const TrackInfo& track = timeline.tracks()[item.track];
    QStringList facts{qt(formatDuration(toSeconds(interval.duration)))};
    if (const auto category = timeline.category(interval.name)) {
        facts << qt(labelOf(*category));
    }
    if (interval.step != noStep) {
        facts << (track.kind == TrackKind::GpuStream ? "launched in step " : "step ") +
                     qt(formatCount(interval.step));
    }
    if (track.kind != TrackKind::Phases) {
        facts << html(track.lane);
    }
    constexpr qsizetype maxLength = 140;
    QString text = "<b>" +
                   shortened(timeline.shortName(track.kind, interval.name), maxLength).toHtmlEscaped() +
                   "</b><br>" + facts.join(" · ");
    if (interval.detail != 0) {
        text += " · inputs " + shortened(qt(timeline.name(interval.detail)), maxLength).toHtmlEscaped();
    }
    return text;
}

QString describeLoad(const TimelineRow& row, Nanos time) {
    const UtilisationLine* line = row.curveAt(time);
    if (line == nullptr || std::isnan(line->percentAt(time))) {
        return {};
    }
    const Dip* dip = line->dipAt(time);
    const QString source = line == row.samples ? " by NVML" : "";
    if (dip == nullptr) {
        return QString("%1% busy").arg(qRound(line->percentAt(time))) + source;
    }
    return "<b>" + qt(causeLabel(*dip)) + "</b><br>" + QString("%1% busy").arg(qRound(dip->percent)) +
           source + " for " + qt(formatDuration(toSeconds(dip->span.length()))) +
           (dip->hostWork.empty()
                ? ""
                : "<br>The host was in " + shortened(qt(dip->hostWork), 140).toHtmlEscaped());
}

QString timelineLegend(const std::vector<PlacedRun>& runs, const std::vector<TimelineRow>& rows) {
    std::set<Phase> phases;
    std::set<KernelCategory> categories;
    std::set<IdleCause> causes;
    std::set<std::size_t> runsWithPhases;
    for (const TimelineRow& row : rows) {
        addDipCauses(causes, row);
        if (row.kind == TimelineRow::Kind::Track &&
            runs[row.run].timeline->tracks()[row.track].kind == TrackKind::Phases) {
            runsWithPhases.insert(row.run);
        }
    }
    for (const std::size_t run : runsWithPhases) {
        std::ranges::copy(runs[run].timeline->phases(), std::inserter(phases, phases.end()));
    }
    bool onlyOperators = true;
    for (const PlacedRun& run : runs) {
        for (const Kernel& kernel : run.timeline->run().kernels) {
            onlyOperators = onlyOperators && kernel.isOperator;
            categories.insert(kernel.category);
        }
    }
    const Theme& theme = Theme::current();
    return "<table cellspacing=0 cellpadding=0>" + legendLine("Phases", phases, phaseColour) +
           legendLine(onlyOperators ? "Operators" : "Kernels", categories,
                      [&](KernelCategory category) { return theme.of(category); }) +
           legendLine("Dips", causes, dipColour) + "</table>" +
           (categories.empty()
                ? Prose::paragraph("No kernels or operators were captured, so only steps and phases show.", 0,
                                   11)
                : "");
}

} // namespace stepscope::ui
