#include "ui/models/chart_data.h"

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
    return QString("<tr><td><span style='color:%1'>■</span>&nbsp;%2</td><td align=right>&nbsp; %3</td></tr>")
        .arg(key.colour.name(), key.label.toHtmlEscaped(), value);
}

} // namespace

QString formatValue(double value, Unit unit) {
    switch (unit) {
    case Unit::Seconds: return qt(formatDuration(value));
    case Unit::Percent: return QString::number(qRound(value)) + "%";
    case Unit::Bytes: return qt(formatBytes(value));
    case Unit::Watts: return qt(formatNumber(value)) + " W";
    case Unit::Plain: break;
    }
    return qt(formatNumber(value));
}

QString SeriesData::readout(double x) const {
    double total = 0;
    int count = 0;
    if (const auto bar = barAt(*this, x)) {
        count = 1;
        for (const StackLayer& layer : stack) {
            total += layer.values[*bar];
        }
    }
    for (const Line& line : lines) {
        if (const auto value = valueNear(line, x)) {
            total += *value;
            ++count;
        }
    }
    if (count == 0 || !std::isfinite(total)) {
        return {};
    }
    const Step* step = axis.stepAt(x);
    return (step != nullptr ? "Step " + qt(formatCount(step->index)) + ": " : "") +
           (count > 1 ? "mean " : "") + formatValue(total / count, unit);
}

QString SeriesData::details(double x) const {
    QString rows;
    if (const auto bar = barAt(*this, x); bar && stack.size() > 1) {
        for (const StackLayer& layer : stack) {
            if (layer.values[*bar] > 0) {
                rows.prepend(detailRow(layer.key, formatValue(layer.values[*bar], unit)));
            }
        }
    }
    for (const Line& line : lines) {
        if (const auto value = valueNear(line, x); value && lines.size() > 1) {
            rows += detailRow(line.key, formatValue(*value, unit));
        }
    }
    const auto covers = [x](const Band& band) { return band.x.low <= x && x <= band.x.high; };
    if (const auto dip = std::ranges::find_if(dips, covers); dip != dips.end()) {
        const double length = toSeconds(axis.toTime(dip->x.high) - axis.toTime(dip->x.low));
        rows += detailRow(dip->key, "idle for " + qt(formatDuration(length)));
    }
    if (const auto mark = std::ranges::find_if(marks, covers); mark != marks.end()) {
        rows += "<tr><td colspan=2>" + mark->key.label + " step</td></tr>";
    }
    const QString headline = readout(x);
    if (headline.isEmpty() && rows.isEmpty()) {
        return {};
    }
    return "<table style='white-space:pre'><tr><td colspan=2><b>" + headline + "</b></td></tr>" + rows +
           "</table>";
}

} // namespace stepscope::ui
