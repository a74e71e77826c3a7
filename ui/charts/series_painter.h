#pragma once

#include "ui/models/chart_text.h"

#include <QPainter>

namespace stepscope::ui {

/// Draws a series with no more shapes than the area has pixel columns, however long the run is.
class SeriesPainter {
public:
    SeriesPainter(QPainter& painter, const SeriesData& data, const Theme& theme, const QRect& area, Range x);

    [[nodiscard]] static Range yRangeOf(const SeriesData& data);

    /// What goes behind the grid: marked steps and idle dips.
    void paintBands() const;
    void paintValues() const;
    [[nodiscard]] double pixelY(double y) const;

private:
    struct Column;

    [[nodiscard]] double pixelX(double x) const;
    void fill(double left, double right, double top, double bottom, const QColor& colour) const;
    void fillBands(const std::vector<Band>& bands, double minWidth) const;
    [[nodiscard]] std::pair<std::size_t, std::size_t> stepsInView() const;
    void paintBar(std::size_t first, std::size_t end) const;
    void paintStack() const;
    void paintBoundaries() const;
    [[nodiscard]] std::vector<Column> columnsOf(const Line& line) const;
    void paintStretch(const Line& line, std::span<const Column> columns) const;
    void stroke(const QPolygonF& points, const QColor& colour) const;

    QPainter& painter_;
    const SeriesData& data_;
    const Theme& theme_;
    QRectF area_;
    Range x_;
    Range y_;
};

} // namespace stepscope::ui
