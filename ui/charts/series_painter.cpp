#include "ui/charts/series_painter.h"

#include <QPaintEngine>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace stepscope::ui {

/// The points of a line that fall in one pixel column. A missing sample is a column with no points.
struct SeriesPainter::Column {
    double x = 0;
    double sum = 0;
    double low = 0;
    double high = 0;
    int count = 0;
};

SeriesPainter::SeriesPainter(QPainter& painter, const SeriesData& data, const Theme& theme, const QRect& area,
                             Range x)
    : painter_(painter), data_(data), theme_(theme), area_(area), x_(x), y_(yRangeOf(data)) {}

Range SeriesPainter::yRangeOf(const SeriesData& data) {
    const double headroom = data.unit == Unit::Percent ? 0.03 : 0.08;
    return {data.y.low, data.y.high + headroom * widthOf(data.y)};
}

double SeriesPainter::pixelX(double x) const {
    return area_.left() + std::clamp((x - x_.low) / widthOf(x_), 0.0, 1.0) * area_.width();
}

double SeriesPainter::pixelY(double y) const {
    return area_.bottom() - std::clamp((y - y_.low) / widthOf(y_), 0.0, 1.0) * area_.height();
}

void SeriesPainter::fill(double left, double right, double top, double bottom, const QColor& colour) const {
    constexpr double minHeight = 0.1;
    if (right > left && bottom - top > minHeight) {
        painter_.fillRect(QRectF(left, top, right - left, bottom - top), colour);
    }
}

/// No band is too narrow to show. Where several crowd together, the widest gives the colour.
void SeriesPainter::fillBands(const std::vector<Band>& bands, double minWidth) const {
    auto band = std::ranges::upper_bound(bands, x_.low, {}, [](const Band& each) { return each.x.high; });
    while (band != bands.end() && band->x.low < x_.high) {
        const double left = pixelX(band->x.low);
        const Band* widest = &*band;
        while (++band != bands.end() && band->x.low < x_.high && pixelX(band->x.high) < left + 2 * minWidth) {
            widest = widthOf(band->x) > widthOf(widest->x) ? &*band : widest;
        }
        const double right = std::max(pixelX(std::prev(band)->x.high), left + minWidth);
        fill(left, std::min(right, area_.right()), area_.top(), area_.bottom(), theme_.of(widest->key.ink));
    }
}

void SeriesPainter::paintBands() const {
    fillBands(data_.marks, 0.5);
    fillBands(data_.dips, 1);
}

std::pair<std::size_t, std::size_t> SeriesPainter::stepsInView() const {
    const auto& edges = data_.stepEdges;
    if (edges.empty()) {
        return {0, 0};
    }
    const auto first =
        std::max<std::ptrdiff_t>(std::ranges::upper_bound(edges, x_.low) - edges.begin() - 1, 0);
    const auto end =
        std::min(std::ranges::lower_bound(edges, x_.high) - edges.begin(), std::ssize(edges) - 1);
    return {static_cast<std::size_t>(first), static_cast<std::size_t>(std::max(first, end))};
}

/// Draws the mean of some steps as one bar. A paler bar behind it shows their maximum, so that averaging
/// does not hide a stall.
void SeriesPainter::paintBar(std::size_t first, std::size_t end) const {
    double left = pixelX(data_.stepEdges[first]);
    double right = pixelX(data_.stepEdges[end]);
    if (constexpr double minWidthForGap = 5; end - first == 1 && right - left > minWidthForGap) {
        const double gap = std::max(0.5, (right - left) * (data_.axis.kind() == AxisKind::Steps ? 0.09 : 0));
        left += gap;
        right -= gap;
    }
    float maxTotal = 0;
    for (std::size_t step = first; step < end; ++step) {
        float total = 0;
        for (const StackLayer& layer : data_.stack) {
            total += layer.values[step];
        }
        maxTotal = std::max(maxTotal, total);
    }
    double level = 0;
    for (const StackLayer& layer : data_.stack) {
        const auto values = std::span(layer.values).subspan(first, end - first);
        const double mean =
            std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
        fill(left, right, pixelY(level + mean), pixelY(level), theme_.of(layer.key.ink));
        level += mean;
    }
    fill(left, right, pixelY(maxTotal), pixelY(level), theme_.tint(theme_.muted, 0.25));
    if (level > y_.high) {
        // A break shows that the bar goes on above the chart.
        constexpr double breakAt = 6;
        fill(left, right, area_.top() + breakAt, area_.top() + breakAt + 2, theme_.surface);
    }
}

void SeriesPainter::paintStack() const {
    const auto [first, end] = stepsInView();
    constexpr double minBarWidth = 1.5;
    const double room =
        std::max(1.0, (pixelX(data_.stepEdges[end]) - pixelX(data_.stepEdges[first])) / minBarWidth);
    // Groups are aligned powers of two, so that bars keep their height while the chart pans.
    const std::size_t group =
        std::bit_ceil(static_cast<std::size_t>(std::ceil(static_cast<double>(end - first) / room)));
    for (std::size_t step = first / group * group; step < end; step += group) {
        paintBar(step, std::min(step + group, data_.stepEdges.size() - 1));
    }
}

void SeriesPainter::paintBoundaries() const {
    const auto [first, end] = stepsInView();
    constexpr double minSpacing = 7;
    const double spacing = first == end ? 0
                                        : (pixelX(data_.stepEdges[end]) - pixelX(data_.stepEdges[first])) /
                                              static_cast<double>(end - first);
    if (spacing < minSpacing) {
        return;
    }
    // Close lines fade, or they would hide the curve.
    QColor colour = theme_.text;
    colour.setAlphaF(static_cast<float>(std::min(0.3, spacing / 120)));
    for (std::size_t edge = first; edge <= end; ++edge) {
        if (const double x = data_.stepEdges[edge]; x > x_.low && x < x_.high) {
            fill(pixelX(x) - 0.5, pixelX(x) + 0.5, area_.top(), area_.bottom(), colour);
        }
    }
}

std::vector<SeriesPainter::Column> SeriesPainter::columnsOf(const Line& line) const {
    auto index = static_cast<std::size_t>(std::ranges::lower_bound(line.x, x_.low) - line.x.begin());
    const auto end = static_cast<std::size_t>(std::ranges::upper_bound(line.x, x_.high) - line.x.begin());
    std::vector<Column> columns;
    const auto add = [&](double x, double y) {
        columns.push_back(std::isfinite(y) ? Column{x, y, y, y, 1} : Column{x});
    };
    // The line is cut at the chart's edges here, because SVG files get no clipping.
    const auto addCrossing = [&](std::size_t after, double x) {
        if (after > 0 && after < line.x.size()) {
            const double share = (x - line.x[after - 1]) / (line.x[after] - line.x[after - 1]);
            add(x, std::lerp(line.y[after - 1], line.y[after], share));
        }
    };
    addCrossing(index, x_.low);
    constexpr double columnPixels = 1.5;
    const double columnWidth = widthOf(x_) / area_.width() * columnPixels;
    while (index < end) {
        const double limit = (std::floor(line.x[index] / columnWidth) + 1) * columnWidth;
        Column column{line.x[index], 0, HUGE_VAL, -HUGE_VAL, 0};
        do {
            if (const double y = line.y[index]; std::isfinite(y)) {
                column = {column.x, column.sum + y, std::min(column.low, y), std::max(column.high, y),
                          column.count + 1};
            }
        } while (++index < end && line.x[index] < limit);
        column.x = (column.x + line.x[index - 1]) / 2;
        columns.push_back(column);
    }
    addCrossing(end, x_.high);
    return columns;
}

void SeriesPainter::stroke(const QPolygonF& points, const QColor& colour) const {
    painter_.save();
    painter_.setRenderHint(QPainter::Antialiasing);
    if (points.size() == 1) {
        painter_.setPen(QPen(colour, 4, Qt::SolidLine, Qt::RoundCap));
        painter_.drawPoint(points.front());
    } else if (painter_.paintEngine()->type() != QPaintEngine::Raster) {
        painter_.setPen(QPen(colour, 1, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
        painter_.drawPolyline(points);
    } else {
        // A pen wider than one device pixel is hundreds of times slower, so hairlines are doubled instead.
        const double offset = 0.5;
        painter_.setPen(QPen(colour, 0));
        painter_.drawPolyline(points);
        painter_.drawPolyline(points.translated(offset, offset));
    }
    painter_.restore();
}

void SeriesPainter::paintStretch(const Line& line, std::span<const Column> columns) const {
    QPolygonF points;
    for (const Column& column : columns) {
        points.append({pixelX(column.x), pixelY(column.sum / column.count)});
    }
    // Under a sawtooth the run's colour would pass for a dip's.
    const QColor ground = data_.unit == Unit::Percent ? theme_.tint(theme_.muted, 0.1)
                                                      : theme_.tint(theme_.of(line.key.ink), 0.2);
    if (line.filled && painter_.paintEngine()->type() != QPaintEngine::Raster) {
        QPolygonF outline = points;
        outline << QPointF(points.back().x(), area_.bottom()) << QPointF(points.front().x(), area_.bottom());
        painter_.setPen(Qt::NoPen);
        painter_.setBrush(ground);
        painter_.drawPolygon(outline);
    } else if (line.filled) {
        // Thin upright strips fill faster than a jagged polygon does.
        for (qsizetype index = 1; index < points.size(); ++index) {
            const QLineF piece(points[index - 1], points[index]);
            const int strips = std::abs(piece.dy()) < 1 ? 1 : std::max(1, static_cast<int>(piece.dx()));
            for (int strip = 0; strip < strips; ++strip) {
                const double share = 1.0 / strips;
                fill(piece.pointAt(strip * share).x(), piece.pointAt((strip + 1) * share).x(),
                     piece.pointAt((strip + 0.5) * share).y(), area_.bottom(), ground);
            }
        }
    }
    constexpr int minPointsForRange = 8;
    for (const Column& column : columns) {
        if (column.count >= minPointsForRange && data_.lines.size() == 1) {
            fill(pixelX(column.x) - 0.75, pixelX(column.x) + 0.75, pixelY(column.high), pixelY(column.low),
                 theme_.tint(theme_.of(line.key.ink), 0.4));
        }
    }
    stroke(points, theme_.of(line.key.ink));
}

void SeriesPainter::paintValues() const {
    for (const Line& line : data_.lines) {
        const std::vector<Column> columns = columnsOf(line);
        const auto isGap = [](const Column& column) { return column.count == 0; };
        for (auto from = std::ranges::find_if_not(columns, isGap); from != columns.end();) {
            const auto to = std::find_if(from, columns.end(), isGap);
            paintStretch(line, {from, to});
            from = std::find_if_not(to, columns.end(), isGap);
        }
    }
    if (!data_.stack.empty()) {
        paintStack();
    } else if (data_.unit == Unit::Percent) {
        paintBoundaries();
    }
}

} // namespace stepscope::ui
