#include "core/report/output_file.h"
#include "ui/charts/plot.h"

#include <QBuffer>
#include <QSvgGenerator>

namespace stepscope::ui {
namespace {

void drawOnSurface(Chart& chart, QPaintDevice& device, const QRect& whole, int margin) {
    Canvas canvas(device);
    canvas.painter().fillRect(whole, chart.theme().surface);
    chart.draw(canvas, whole.marginsRemoved({margin, margin, margin, margin}));
}

} // namespace

Canvas::Canvas(QPaintDevice& device) : painter_(std::make_unique<QCPPainter>(&device)) {
    if (painter_->isActive() && painter_->paintEngine()->type() != QPaintEngine::Raster) {
        painter_->setMode(QCPPainter::pmVectorized);
        painter_->setMode(QCPPainter::pmNonCosmetic);
    }
}

Canvas::~Canvas() = default;

QPainter& Canvas::painter() {
    return *painter_;
}

Chart::Plot::Plot() {
    // The constructor queues one replot, which would allocate buffers of the viewport's size.
    setViewport({0, 0, 1, 1});
    setBackground(QBrush(Qt::NoBrush));
    axisRect()->setAutoMargins(QCP::msNone);
    for (QCPAxis* axis : {xAxis, yAxis}) {
        axis->setTicker(QSharedPointer<QCPAxisTickerText>::create());
        axis->setTickLabelFont(uiFont(labelPixels));
        axis->setSubTicks(false);
        axis->setTickLength(0, 0);
        axis->setTickLabelPadding(5);
        axis->setBasePen(Qt::NoPen);
        axis->setTickPen(Qt::NoPen);
        axis->grid()->setZeroLinePen(Qt::NoPen);
        axis->grid()->setVisible(false);
    }
}

void Chart::Plot::useTheme(const Theme& theme) {
    for (QCPAxis* axis : {xAxis, yAxis}) {
        axis->setTickLabelColor(theme.muted);
        axis->grid()->setPen(QPen(theme.grid, 0));
    }
}

void Chart::Plot::paintOn(Canvas& canvas, const QRect& area) {
    canvas.plotPainter().save();
    canvas.painter().translate(area.topLeft());
    toPainter(&canvas.plotPainter(), area.width(), area.height());
    canvas.plotPainter().restore();
}

void Chart::Plot::setAxis(QCPAxis& axis, Range range, const std::vector<Tick>& ticks) {
    axis.setRange(range.low, range.high);
    const auto ticker = axis.ticker().staticCast<QCPAxisTickerText>();
    ticker->clear();
    for (const Tick& tick : ticks) {
        ticker->addTick(tick.value, qt(tick.label));
    }
}

Chart::Chart() : plot_(std::make_unique<Plot>()) {}

Chart::~Chart() = default;

QRect Chart::drawFrame(QPainter& painter, const QRect& area, const std::vector<LegendEntry>& legend,
                       const QString& whyEmpty) const {
    painter.setPen(theme().text);
    painter.setFont(uiFont(12, true));
    painter.drawText(QRect(area.topLeft(), QSize(area.width(), titleHeight)),
                     Qt::AlignVCenter | Qt::TextDontClip,
                     painter.fontMetrics().elidedText(title(), Qt::ElideRight, area.width()));
    QRect rest = area.adjusted(0, titleHeight, 0, 0);
    painter.setPen(theme().muted);
    if (!whyEmpty.isEmpty()) {
        painter.setFont(uiFont(12));
        painter.drawText(rest, Qt::TextWordWrap, whyEmpty);
        return {};
    }
    rest.setBottom(rest.bottom() - legendHeight(legend, area.width()));
    drawLegend(painter, theme(), legend, {area.left(), rest.bottom() + 1}, area.width());
    return rest;
}

void saveChartImage(Chart& chart, int width, const std::filesystem::path& path) {
    constexpr int margin = 12;
    const QRect whole(0, 0, width + 2 * margin, chart.heightFor(width) + 2 * margin);
    QBuffer bytes;
    bytes.open(QIODevice::WriteOnly);
    if (qt(path.extension().string()).toLower() == ".svg") {
        QSvgGenerator svg;
        svg.setOutputDevice(&bytes);
        svg.setSize(whole.size());
        svg.setViewBox(whole);
        svg.setTitle("Stepscope chart");
        svg.setDescription({});
        drawOnSurface(chart, svg, whole, margin);
    } else {
        QImage image(whole.size() * 2, QImage::Format_RGB32);
        image.setDevicePixelRatio(2);
        drawOnSurface(chart, image, whole, margin);
        image.save(&bytes, "PNG");
    }
    writeOutputFile(path, IfExists::Replace,
                    [&](std::ostream& out) { out.write(bytes.data().constData(), bytes.size()); });
}

} // namespace stepscope::ui
