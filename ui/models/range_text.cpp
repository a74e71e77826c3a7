#include "ui/models/range_text.h"

#include "core/base/units.h"
#include "core/report/run_axis.h"
#include "core/run/steps.h"
#include "core/trace/distinct_kernel_names.h"
#include "ui/models/prose.h"

#include <cmath>

namespace stepscope::ui {
namespace {

Nanos sharedLength(Span one, Span other) {
    return std::max<Nanos>(std::min(one.end, other.end) - std::max(one.start, other.start), 0);
}

struct CurveInRange {
    double known = 0; ///< The share of the range that the curve covers.
    double percent = 0;
    IdleSeconds idle; ///< In its dips.
};

/// Over the rank's GPUs.
CurveInRange curveIn(const RankRange& range, UtilisationSource source) {
    CurveInRange result;
    double lines = 0;
    for (const UtilisationLine* line : curvesOf(*range.loaded, source, range.rank)) {
        ++lines;
        for (std::size_t point = 0; point < line->percent.size(); ++point) {
            const double shared = toSeconds(sharedLength(line->spanOf(point), range.span));
            if (shared > 0 && !std::isnan(line->percent[point])) {
                result.known += shared;
                result.percent += shared * line->percent[point];
            }
        }
        for (const Dip& dip : line->dips) {
            if (dip.cause) {
                result.idle[*dip.cause] +=
                    toSeconds(sharedLength(dip.span, range.span)) * (1 - dip.percent / 100);
            }
        }
    }
    if (result.known > 0) {
        result.percent /= result.known;
        result.known /= lines * toSeconds(range.span.length());
    }
    return result;
}

bool isWhollyCaptured(const CurveInRange& kernels) {
    return kernels.known > 0.99;
}

QString describeCauses(const IdleSeconds& idle) {
    auto causes = allOf<IdleCause>();
    std::ranges::stable_sort(causes, std::greater<>(), [&](IdleCause cause) { return idle[cause]; });
    QStringList names;
    for (const IdleCause cause : causes) {
        if (constexpr double worthNaming = 0.2; idle[cause] > worthNaming * idle.sum()) {
            names << qt(labelOf(cause)).toLower();
        }
    }
    return names.isEmpty() ? QString() : " Cause of the dip: <b>" + names.join(", ") + "</b>.";
}

QString describeGpu(const RankRange& range, const DeviceWorkInRange& device) {
    double busy = 0;
    for (const auto& [index, time] : device.busy) {
        busy += toSeconds(time) / static_cast<double>(device.busy.size());
    }
    const bool isTpu = range.loaded->analysis.run.deviceKind() == DeviceKind::Xla;
    const QString subject =
        QString(isTpu ? "The TPU" : "The GPU") + (device.busy.size() > 1 ? "s were" : " was");
    const CurveInRange kernels = curveIn(range, UtilisationSource::Kernels);
    if (isWhollyCaptured(kernels)) {
        return subject + " busy for " + qt(formatPercent(busy / toSeconds(range.span.length()))) + " of it." +
               describeCauses(kernels.idle);
    }
    const QString partly = kernels.known > 0 || busy > 0 ? " Kernels were captured in only part of it." : "";
    if (const CurveInRange samples = curveIn(range, UtilisationSource::Nvml); samples.known > 0.5) {
        return QString("NVML read %1%.").arg(qRound(samples.percent)) + describeCauses(samples.idle) + partly;
    }
    return (partly + describeCauses(kernels.idle)).trimmed();
}

QString describeSteps(const RankRange& range) {
    const std::span<const Step> steps = stepsOfRank(range.loaded->analysis.run, range.rank);
    if (steps.empty() || sharedLength(range.span, {steps.front().start, steps.back().end()}) == 0) {
        return {};
    }
    // A dip's ends are only as exact as its curve's points.
    const Nanos margin = range.span.length() / 20;
    const Step& first =
        steps[stepIndexAt(steps, range.span.start + std::min(margin, steps.front().duration / 20))];
    const Step& last =
        steps[stepIndexAt(steps, range.span.end - 1 - std::min(margin, steps.front().duration / 20))];
    return &first == &last
               ? " in step " + qt(formatCount(first.index))
               : " in steps " + qt(formatCount(first.index)) + " to " + qt(formatCount(last.index));
}

QString listOfTimes(const QString& title, const std::vector<NamedTime>& entries) {
    const Prose prose(Prose::Medium::Window);
    constexpr std::size_t mostListed = 3;
    QStringList parts;
    for (const NamedTime& entry : std::span(entries).first(std::min(entries.size(), mostListed))) {
        parts << shortened(qt(entry.name), 48).toHtmlEscaped() + "&nbsp;" +
                     prose.muted(qt(formatDuration(toSeconds(entry.time))).replace(' ', "&nbsp;"));
    }
    return parts.isEmpty() ? QString()
                           : Prose::paragraph(prose.muted(title + ": ") + parts.join(", "), 3, 12);
}

} // namespace

QString describeRange(const RankRange& range, const HostWork& host, const DeviceWorkInRange& device) {
    const QString name = shortened(qt(host.name()), 120).toHtmlEscaped();
    const bool hostKnown = !host.activities.empty() || !host.calls.empty();
    return Prose::paragraph(
               "<b>" + qt(formatDuration(toSeconds(range.span.length()))) + describeSteps(range) +
                   (range.loaded->analysis.run.info.ranks > 1 ? QString(" on rank %1").arg(range.rank) : "") +
                   ".</b> " + describeGpu(range, device) +
                   (name.isEmpty() ? "" : " The host was in <b>" + name + "</b>.") +
                   (hostKnown ? "" : " The recording does not show the host's work here."),
               0) +
           listOfTimes("Host", host.activities) + listOfTimes("Calls", host.calls);
}

Table rangeKernelTable(const RankRange& range, const DeviceWorkInRange& device) {
    const Theme& theme = Theme::current();
    const Run& run = range.loaded->analysis.run;
    std::vector<std::string> names;
    double all = 0;
    for (const KernelTotal& total : device.kernels) {
        names.push_back(run.kernels[total.kernel].name);
        all += toSeconds(total.time);
    }
    names = distinctKernelNames(names);
    Table table{{{qt(kernelNoun({&range.loaded->analysis})) + "s in the range"},
                 {"Time", "As far as it lies in the range. For operators it is self time.", true},
                 {"Share", "Of the time of all that are listed.", true},
                 {"Calls", "Those that reach into the range count too.", true}},
                {}};
    for (const KernelTotal& total : device.kernels) {
        const Kernel& kernel = run.kernels[total.kernel];
        const double time = toSeconds(total.time);
        table.rows.push_back({{.text = qt(names[table.rows.size()]),
                               .tooltip = qt(kernel.name),
                               .swatch = theme.of(kernel.category)},
                              {qt(formatDuration(time)), time},
                              {.text = all > 0 ? qt(formatPercent(time / all)) : QString(),
                               .number = time,
                               .colour = theme.muted},
                              {.text = qt(formatCount(total.count)),
                               .number = static_cast<double>(total.count),
                               .colour = theme.muted}});
    }
    return table;
}

QString whyNoKernels(const RankRange& range) {
    if (range.loaded->analysis.summary.kernelsAreOperators) {
        return "No operators were recorded in this range.";
    }
    return isWhollyCaptured(curveIn(range, UtilisationSource::Kernels))
               ? "No kernel ran in this range."
               : "No kernels were captured in this range.";
}

} // namespace stepscope::ui
