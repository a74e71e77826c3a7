#pragma once

#include "core/report/bars.h"
#include "ui/charts/legend.h"

#include <QPainter>

class QCPPainter;

namespace stepscope::ui {

/// A painter that charts can draw with, on a widget, an image or an SVG file.
class Canvas {
public:
    explicit Canvas(QPaintDevice& device);
    ~Canvas();

    [[nodiscard]] QPainter& painter();
    [[nodiscard]] QCPPainter& plotPainter() { return *painter_; }

private:
    std::unique_ptr<QCPPainter> painter_;
};

/// A title, a plot and a legend, for a widget or an image. For the GUI thread only, like QCustomPlot.
class Chart {
public:
    static constexpr int titleHeight = 22;

    Chart();
    virtual ~Chart();

    [[nodiscard]] virtual int heightFor(int width) const = 0;
    [[nodiscard]] virtual QString title() const = 0;
    virtual void draw(Canvas& canvas, const QRect& area) = 0;

    [[nodiscard]] const Theme& theme() const { return *theme_; }
    void setTheme(const Theme& theme) { theme_ = &theme; }

protected:
    class Plot;

    static constexpr int emptyHeight = titleHeight + 34;

    [[nodiscard]] Plot& plot() const { return *plot_; }
    /// Draws the title, and the legend or the reason for an empty chart. Returns what is left for the plot.
    QRect drawFrame(QPainter& painter, const QRect& area, const std::vector<LegendEntry>& legend,
                    const QString& whyEmpty) const;

private:
    std::unique_ptr<Plot> plot_;
    const Theme* theme_ = &Theme::light();
};

/// As SVG where the name ends in .svg, else as PNG at twice the size. Throws Error.
void saveChartImage(Chart& chart, int width, const std::filesystem::path& path);

} // namespace stepscope::ui
