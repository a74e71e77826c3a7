#include "core/report/html_charts.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/report/html_text.h"
#include "core/report/ticks.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stepscope {
namespace {

/// Draws one series into a box of 10,000 by 100, which the page stretches and resources/report.js zooms.
class SvgPlot {
public:
    SvgPlot(const SeriesData& data, std::size_t detail) : data_(data), detail_(detail) {}

    std::string draw() {
        addBands(data_.marks);
        addBands(data_.dips);
        addStack();
        for (const Line& line : data_.lines) {
            addLine(line);
        }
        std::string labels;
        for (const Tick& tick : ticksFor(data_.y, data_.unit, 2)) {
            labels +=
                fmt::format(R"(<span class="y" style="top:{:.1f}%">{}</span>)", top(tick.value), tick.label);
            shapes_.insert(0, fmt::format(R"(<path class="grid" d="M0 {:.1f}H10000"/>)", top(tick.value)));
        }
        labels += R"(<div class="x">)";
        for (const Tick& tick : axisTicksFor(data_.extent, data_.axis.kind(), 4)) {
            labels +=
                fmt::format(R"(<span style="left:{:.1f}%">{}</span>)", left(tick.value) / 100, tick.label);
        }
        const nlohmann::json hints{{"low", data_.extent.low},
                                   {"high", data_.extent.high},
                                   {"steps", data_.axis.kind() == AxisKind::Steps},
                                   {"values", values_},
                                   {"bands", bands_}};
        return fmt::format(
            R"(<div class="plot" data-hints="{}"><svg viewBox="0 0 10000 100" preserveAspectRatio="none" )"
            R"(role="img" aria-label="{}">{}</svg>{}</div></div>)",
            htmlText(hints.dump(), std::string::npos), htmlText(data_.title), shapes_, labels);
    }

private:
    [[nodiscard]] double left(double x) const {
        return std::round(1e4 * (x - data_.extent.low) / widthOf(data_.extent));
    }
    [[nodiscard]] double top(double y) const {
        return std::clamp(100 - 100 * (y - data_.y.low) / std::max(widthOf(data_.y), 1e-300), 0.0, 100.0);
    }
    [[nodiscard]] std::size_t strideFor(std::size_t count) const { return (count + detail_ - 1) / detail_; }

    void addBands(std::vector<Band> bands) {
        std::ranges::stable_sort(bands, std::greater{}, [](const Band& band) { return widthOf(band.x); });
        bands.resize(std::min(bands.size(), detail_ / 3));
        for (const Band& band : bands) {
            shapes_ += fmt::format(R"(<path fill="{}" d="M{} 0V100H{}V0"/>)", cssColour(band.key.ink),
                                   left(band.x.low), left(band.x.high));
            std::string text = band.key.label;
            if (band.dip != nullptr) {
                text += ": " + formatDuration(toSeconds(band.dip->span.length())) +
                        (band.dip->hostWork.empty() ? ""
                                                    : ", in " + shortened(validUtf8(band.dip->hostWork), 60));
            }
            bands_.push_back({left(band.x.low), left(band.x.high), text});
        }
    }

    /// Where steps outnumber bars, a bar is their mean, and a grey one behind it reaches the longest.
    void addStack() {
        const std::size_t count = data_.stack.empty() ? 0 : data_.stack.front().values.size();
        const std::size_t stride = strideFor(count);
        std::vector<std::string> paths(data_.stack.size());
        std::string longest;
        for (std::size_t first = 0; first < count; first += stride) {
            const std::size_t end = std::min(first + stride, count);
            const double from = left(data_.stepEdges[first]);
            const double to = left(data_.stepEdges[end]);
            const double gap = count <= 60 ? std::round((to - from) / 12) : 0;
            const auto bar = [&](double low, double high) {
                return fmt::format("M{} {:.1f}V{:.1f}H{}V{:.1f}", from + gap, top(low), top(high), to - gap,
                                   top(low));
            };
            std::vector<double> totals(end - first);
            double height = 0;
            std::string parts;
            for (std::size_t layer = 0; layer < paths.size(); ++layer) {
                double mean = 0;
                for (std::size_t step = first; step < end; ++step) {
                    const double value =
                        std::isfinite(data_.stack[layer].values[step]) ? data_.stack[layer].values[step] : 0;
                    totals[step - first] += value;
                    mean += value / static_cast<double>(end - first);
                }
                if (top(height) - top(height + mean) > 0.2) {
                    paths[layer] += bar(height, height + mean);
                    parts.insert(0,
                                 "\n" + data_.stack[layer].key.label + " " + formatValue(mean, data_.unit));
                }
                height += mean;
            }
            longest += stride > 1 ? bar(height, std::ranges::max(totals)) : "";
            const std::string steps = end - first > 1 ? fmt::format("Steps {} to {}: mean ", first, end - 1)
                                                      : fmt::format("Step {}: ", first);
            values_.push_back(
                {from, to, steps + formatValue(height, data_.unit) + (paths.size() > 1 ? parts : "")});
        }
        shapes_ += fmt::format(R"(<path fill="{}" d="{}"/>)", cssColour({Tone::Muted, 0.25}), longest);
        for (std::size_t layer = 0; layer < paths.size(); ++layer) {
            shapes_ += fmt::format(R"(<path fill="{}" d="{}"/>)", cssColour(data_.stack[layer].key.ink),
                                   paths[layer]);
        }
    }

    /// Of points that are taken together it keeps the lowest and the highest, so that no dip is lost.
    void addLine(const Line& line) {
        const std::size_t stride = strideFor(line.x.size() * data_.lines.size());
        std::vector<std::vector<std::size_t>> pieces(1);
        for (std::size_t first = 0; first < line.x.size(); first += stride) {
            const std::size_t end = std::min(first + stride, line.x.size());
            std::vector<std::size_t> points;
            for (std::size_t point = first; point < end; ++point) {
                if (std::isfinite(line.y[point])) {
                    points.push_back(point);
                }
            }
            if (points.empty()) {
                pieces.emplace_back();
                continue;
            }
            const auto [low, high] =
                std::ranges::minmax(points, {}, [&line](std::size_t point) { return line.y[point]; });
            pieces.back().insert(pieces.back().end(), {std::min(low, high), std::max(low, high)});
            const std::string lowest = formatValue(line.y[low], data_.unit);
            const std::string highest = formatValue(line.y[high], data_.unit);
            values_.push_back({left(line.x[first]), left(line.x[std::min(end, line.x.size() - 1)]),
                               lowest == highest ? lowest : fmt::format("{} to {}", lowest, highest)});
        }
        std::erase_if(pieces, [](const auto& piece) { return piece.empty(); });
        std::string stroke;
        std::string area;
        for (const auto& piece : pieces) {
            std::string points;
            for (const std::size_t point : piece) {
                points += fmt::format(" {} {:.1f}", left(line.x[point]), top(line.y[point]));
            }
            stroke += "M" + points;
            area += line.filled ? fmt::format("M{} 100{}V100", left(line.x[piece.front()]), points) : "";
        }
        shapes_ += fmt::format(R"(<path fill="{}" d="{}"/><path class="line" stroke="{}" d="{}"/>)",
                               cssColour({line.key.ink.hue, 0.15}), area, cssColour(line.key.ink), stroke);
    }

    const SeriesData& data_;
    std::size_t detail_;
    std::string shapes_;
    nlohmann::json values_ = nlohmann::json::array();
    nlohmann::json bands_ = nlohmann::json::array();
};

std::string mutedBox(const std::string& text) {
    return R"(<div class="empty">)" + htmlText(text) + "</div>";
}

std::string htmlStack(const KernelStack& stack, double longest) {
    if (stack.parts.empty()) {
        return mutedBox(stack.whyEmpty);
    }
    std::string shapes;
    double start = 0;
    for (const KernelStack::Part& part : stack.parts) {
        shapes += fmt::format(
            R"(<rect x="{:.2f}" width="{:.2f}" height="1" fill="{}"><title>{}</title></rect>)",
            100 * start / longest, 100 * part.seconds / longest, cssColour(part.key.ink),
            htmlText(part.key.label + ": " + formatPercent(part.seconds / stack.total) + ", " + part.text));
        start += part.seconds;
    }
    return fmt::format(R"(<div class="stack"><svg viewBox="0 0 100 1" preserveAspectRatio="none" role="img" )"
                       R"(aria-label="{}">{}</svg>{}</div>)",
                       htmlText(stack.title), shapes, formatDuration(stack.total));
}

std::string htmlCaption(const RunCaption& caption) {
    std::string figures;
    for (const std::string& figure : caption.figures) {
        figures += "<span>" + htmlText(figure) + "</span> ";
    }
    return fmt::format(R"(<div class="caption" title="{}"><b>{}{}</b><div><b class="speed">{}</b> )"
                       R"(<b style="color:{}">{}</b></div><div class="legend">{}</div></div>)",
                       htmlText(caption.explanation, 600), htmlSwatch({caption.colour}),
                       htmlText(caption.label, 80), htmlText(caption.speed), cssColour({caption.tone}),
                       htmlText(caption.standing), figures);
}

std::string htmlCell(const RunRows& rows, const RowColumn& column, std::size_t run) {
    constexpr std::size_t detailInAll = 1000;
    const std::optional<std::string> note = column.noteOn(run);
    const std::string heading = note ? "<small>" + htmlText(*note) + "&nbsp;</small>" : "";
    if (column.chart == RowChart::Kernels) {
        return heading + htmlStack(rows.kernels[run], rows.longestStack);
    }
    const SeriesData& data = *rows.series(column.chart)[run];
    if (!data.hasValues() || !(widthOf(data.extent) > 0)) {
        return mutedBox(data.whyEmpty);
    }
    return heading + SvgPlot(data, detailInAll / rows.captions.size()).draw();
}

} // namespace

std::string htmlRows(const RunRows& rows) {
    std::string html = fmt::format(R"(<div class="rows" style="--charts:{}"><div></div>)",
                                   std::max<std::size_t>(rows.columns.size(), 1));
    for (const RowColumn& column : rows.columns) {
        html += "<h3>" + htmlText(column.title) + "</h3>";
    }
    for (std::size_t run = 0; run < rows.captions.size(); ++run) {
        html += htmlCaption(rows.captions[run]);
        for (const RowColumn& column : rows.columns) {
            html += fmt::format(R"(<div class="cell" data-column="{}">{}</div>)",
                                static_cast<int>(column.chart), htmlCell(rows, column, run));
        }
    }
    html += R"(<div class="hint"></div>)";
    for (const RowColumn& column : rows.columns) {
        html += htmlLegend(column.legend);
    }
    html += "</div>";
    for (const std::string& sentence : rows.folded) {
        html += R"(<p class="footnote">)" + htmlText(sentence) + "</p>";
    }
    return html;
}

std::string htmlBars(const BarData& bars) {
    double longest = 1e-300;
    for (const BarGroup& group : bars.groups) {
        longest = std::max(longest, std::ranges::max(group.bars, {}, &Bar::value).value);
    }
    std::string html = bars.groups.empty() ? mutedBox(bars.whyEmpty) : "";
    for (const BarGroup& group : bars.groups) {
        html += R"(<div class="bars"><div>)" + htmlText(group.label) + "</div><div>";
        for (const Bar& bar : group.bars) {
            html += fmt::format(
                R"(<div><i style="margin-left:{:.1f}%;width:{:.1f}%;background:{}"></i>{}</div>)",
                65 * bar.start / longest, 65 * (bar.value - bar.start) / longest,
                bar.isPredicted ? fmt::format("repeating-linear-gradient(135deg,{} 0 2px,transparent 0 4px)",
                                              cssColour(bar.ink))
                                : cssColour(bar.ink),
                htmlText(bar.text));
        }
        html += "</div></div>";
    }
    return html + htmlLegend(bars.legend);
}

} // namespace stepscope
