#include "ui/charts/series_chart.h"

#include "ui/charts/plot.h"
#include "ui/charts/series_painter.h"

namespace stepscope::ui {
namespace {

constexpr QMargins seriesMargins{52, 7, 14, 21};

/// Lets a SeriesPainter draw on one of the plot's layers. QCPGraph and QCPBars draw every point in view,
/// which is too slow for 100,000 steps.
class SeriesLayer : public QCPLayerable {
public:
    SeriesLayer(QCustomPlot* plot, const QString& layer, std::function<void(QPainter&, const QRect&)> paint)
        : QCPLayerable(plot, layer), paint_(std::move(paint)) {}

protected:
    void applyDefaultAntialiasingHint(QCPPainter* painter) const override { painter->setAntialiasing(false); }
    void draw(QCPPainter* painter) override { paint_(*painter, parentPlot()->axisRect()->rect()); }

private:
    std::function<void(QPainter&, const QRect&)> paint_;
};

} // namespace

SeriesChart::SeriesChart(int plotHeight) : plotHeight_(plotHeight) {
    plot().axisRect()->setMargins(seriesMargins);
    plot().yAxis->grid()->setVisible(true);
    plot().xAxis->setTickLength(0, 3);
    plot().xAxis->setTickLabelPadding(2);
    for (const auto& [layer, paint] :
         {std::pair{"background", &SeriesPainter::paintBands}, {"main", &SeriesPainter::paintValues}}) {
        new SeriesLayer(&plot(), layer, [this, method = paint](QPainter& painter, const QRect& area) {
            std::invoke(method, SeriesPainter(painter, *data_, theme(), area, view()));
        });
    }
}

void SeriesChart::setData(std::shared_ptr<const SeriesData> data) {
    data_ = std::move(data);
}

QRect SeriesChart::dataArea(const QRect& area) const {
    return area.adjusted(0, titleHeight, 0, -legendHeight(data_->legend, area.width()))
        .marginsRemoved(seriesMargins);
}

int SeriesChart::heightFor(int width) const {
    return data_->hasValues() ? titleHeight + plotHeight_ + legendHeight(data_->legend, width) : emptyHeight;
}

void SeriesChart::draw(Canvas& canvas, const QRect& area) {
    const QRect rest = drawFrame(canvas.painter(), area, data_->legend, qt(data_->whyEmpty));
    if (rest.isEmpty()) {
        return;
    }
    constexpr int pixelsPerXTick = 90;
    constexpr int pixelsPerYTick = 36;
    const int xTicks = rest.width() / pixelsPerXTick;
    plot().useTheme(theme());
    plot().xAxis->setBasePen(QPen(theme().border, 0));
    plot().xAxis->setTickPen(QPen(theme().muted, 0));
    Plot::setAxis(*plot().xAxis, view(), axisTicksFor(view(), data_->axis.kind(), xTicks));
    const Range y = SeriesPainter::yRangeOf(*data_);
    Plot::setAxis(*plot().yAxis, y, ticksFor(y, data_->unit, rest.height() / pixelsPerYTick));
    plot().paintOn(canvas, rest);
}

} // namespace stepscope::ui
