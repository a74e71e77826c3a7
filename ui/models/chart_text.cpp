#include "ui/models/chart_text.h"

#include "core/base/units.h"

#include <algorithm>
#include <cmath>

namespace stepscope::ui {
namespace {

std::optional<double> valueNear(const Line& line, double x) {
    if (line.x.empty() || x < line.x.front() || x > line.x.back()) {
        return std::nullopt;
    }
    auto index = static_cast<std::size_t>(std::ranges::lower_bound(line.x, x) - line.x.begin());
    if (index > 0 && x - line.x[index - 1] < line.x[index] - x) {
        --index;
    }
    return std::isfinite(line.y[index]) ? std::optional(line.y[index]) : std::nullopt;
}

std::optional<std::size_t> barAt(const SeriesData& data, double x) {
    if (data.stack.empty() || x < data.stepEdges.front() || x >= data.stepEdges.back()) {
        return std::nullopt;
    }
    return static_cast<std::size_t>(std::ranges::upper_bound(data.stepEdges, x) - data.stepEdges.begin() - 1);
}

QString detailRow(const LegendEntry& key, const QString& value) {
    return QString("<tr><td>%1&nbsp;%2</td><td align=right>&nbsp; %3</td></tr>")
        .arg(coloured("■", Theme::current().of(key.ink)), html(key.label), value);
}

QString wideRow(const QString& richText) {
    return "<tr><td colspan=2>" + richText + "</td></tr>";
}

QString detailTable(const QString& headline, const QString& rows) {
    return "<table style='white-space:pre'>" + wideRow("<b>" + headline + "</b>") + rows + "</table>";
}

QString dipFigures(const Dip& dip) {
    return qt(formatDuration(toSeconds(dip.span.length()))) + " at " +
           qt(formatValue(dip.percent, Unit::Percent));
}

} // namespace

QString readoutAt(const SeriesData& data, double x) {
    double total = 0;
    int count = 0;
    if (const auto bar = barAt(data, x)) {
        count = 1;
        for (const StackLayer& layer : data.stack) {
            total += layer.values[*bar];
        }
    }
    for (const Line& line : data.lines) {
        if (const auto value = valueNear(line, x)) {
            total += *value;
            ++count;
        }
    }
    if (count == 0 || !std::isfinite(total)) {
        return {};
    }
    const Step* step = data.axis.stepAt(x);
    if (data.isOverlay) {
        return data.axis.kind() == AxisKind::Steps ? "Step " + qt(formatCount(std::llround(x)))
                                                   : qt(formatDuration(x));
    }
    return (step != nullptr ? "Step " + qt(formatCount(step->index)) + ": " : "") +
           (count > 1 ? "mean " : "") + qt(formatValue(total / count, data.unit));
}

QString describeDip(const Band& band) {
    const std::string& work = band.dip->hostWork;
    return qt(band.key.label) + ": " + dipFigures(*band.dip) + "." +
           (work.empty() ? "" : " The host was in " + qt(work) + ".");
}

QString detailsOf(const KernelStack& stack) {
    QString rows;
    for (const KernelStack::Part& part : stack.parts) {
        rows += detailRow(part.key, qt(formatPercent(part.seconds / stack.total) + "  " + part.text));
    }
    return detailTable(qt(stack.title + ": " + formatDuration(stack.total)), rows);
}

QString detailsAt(const SeriesData& data, double x, double slack) {
    QString rows;
    if (const auto bar = barAt(data, x); bar && data.stack.size() > 1) {
        for (const StackLayer& layer : data.stack) {
            if (layer.values[*bar] > 0) {
                rows.prepend(detailRow(layer.key, qt(formatValue(layer.values[*bar], data.unit))));
            }
        }
    }
    for (const Line& line : data.lines) {
        if (const auto value = valueNear(line, x); value && (data.lines.size() > 1 || data.isOverlay)) {
            rows += detailRow(line.key, qt(formatValue(*value, data.unit)));
        }
    }
    const auto covers = [x](const Band& band) { return band.x.low <= x && x <= band.x.high; };
    if (const Band* band = data.dipNear(x, slack)) {
        const Dip& dip = *band->dip;
        rows += detailRow(band->key, dipFigures(dip));
        rows +=
            dip.hostWork.empty() ? "" : wideRow("Host: " + shortened(qt(dip.hostWork), 90).toHtmlEscaped());
        rows += wideRow(coloured(dip.cause ? "Click to see it on the timeline"
                                           : "This log holds nothing about the host, so it has no timeline.\n"
                                             "Record the run with stepscope record to see the cause.",
                                 Theme::current().muted));
    }
    if (const auto mark = std::ranges::find_if(data.marks, covers); mark != data.marks.end()) {
        rows += wideRow(html(mark->key.label) + " step");
    }
    const QString headline = readoutAt(data, x);
    if (headline.isEmpty() && rows.isEmpty()) {
        return {};
    }
    return detailTable(headline, rows);
}

} // namespace stepscope::ui
