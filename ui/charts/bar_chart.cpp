#include "ui/charts/bar_chart.h"

#include "ui/charts/plot.h"

namespace stepscope::ui {
namespace {

constexpr int barPitch = 13;
constexpr int barGroupGap = 8;
constexpr int barTextGap = 5;

} // namespace

BarChart::BarChart(BarData data) {
    plot().xAxis->setVisible(false);
    plot().yAxis->setRangeReversed(true);
    setData(std::move(data));
}

void BarChart::setData(BarData data) {
    data_ = std::move(data);
    plot().clearPlottables();
    plot().clearItems();
    for (std::size_t group = 0; group < data_.groups.size(); ++group) {
        const std::vector<Bar>& bars = data_.groups[group].bars;
        const double pitch = 1.0 * barPitch / groupHeight();
        double position = static_cast<double>(group) - pitch * static_cast<double>(bars.size() - 1) / 2;
        for (const Bar& bar : bars) {
            addBar(bar, position, pitch * 0.85);
            position += pitch;
        }
    }
}

void BarChart::addBar(const Bar& bar, double position, double thickness) {
    auto* shape = new QCPBars(plot().yAxis, plot().xAxis);
    shape->setBaseValue(bar.start);
    shape->setData({position}, {bar.value - bar.start});
    shape->setWidth(thickness);
    const QColor colour = theme().of(bar.ink);
    shape->setPen(bar.isPredicted ? QPen(colour, 0) : QPen(Qt::NoPen));
    shape->setBrush(QBrush(colour, bar.isPredicted ? Qt::BDiagPattern : Qt::SolidPattern));
    shape->setAntialiasedFill(false);

    auto* label = new QCPItemText(&plot());
    label->position->setCoords(bar.value, position);
    label->setPositionAlignment(Qt::AlignLeft | Qt::AlignVCenter);
    label->setTextAlignment(Qt::AlignLeft);
    label->setPadding({barTextGap, 0, 0, 0});
    label->setClipToAxisRect(false);
    label->setFont(uiFont(Plot::labelPixels));
    label->setText(qt(bar.text));
}

int BarChart::groupHeight() const {
    return data_.groups.empty() ? 0
                                : static_cast<int>(data_.groups.front().bars.size()) * barPitch + barGroupGap;
}

int BarChart::heightFor(int width) const {
    if (!data_.whyEmpty.empty()) {
        return emptyHeight;
    }
    return titleHeight + static_cast<int>(data_.groups.size()) * groupHeight() +
           legendHeight(data_.legend, width);
}

void BarChart::draw(Canvas& canvas, const QRect& area) {
    const QRect used(area.topLeft(), QSize(area.width(), heightFor(area.width())));
    const QRect rest = drawFrame(canvas.painter(), used, data_.legend, qt(data_.whyEmpty));
    if (rest.isEmpty()) {
        return;
    }
    const QFontMetrics metrics(uiFont(Plot::labelPixels));
    std::vector<Tick> labels;
    int labelWidth = 0;
    for (const BarGroup& group : data_.groups) {
        const QString whole = qt(group.label).simplified();
        const QString label = metrics.elidedText(
            whole, whole.endsWith(')') ? Qt::ElideRight : Qt::ElideMiddle, rest.width() * 2 / 5);
        labels.push_back({static_cast<double>(labels.size()), label.toStdString()});
        labelWidth = std::max(labelWidth, metrics.horizontalAdvance(label) + 2 * barTextGap);
    }
    // Extend the x axis until every bar has room for its text.
    const double room = rest.width() - labelWidth;
    double top = 1e-12;
    for (const BarGroup& group : data_.groups) {
        for (const Bar& bar : group.bars) {
            const double left = room - metrics.horizontalAdvance(qt(bar.text)) - 2 * barTextGap;
            top = std::max(top, bar.value * room / std::max(left, room / 5));
        }
    }
    plot().useTheme(theme());
    plot().yAxis->setTickLabelColor(theme().text);
    plot().yAxis->setBasePen(QPen(theme().border, 0));
    for (int item = 0; item < plot().itemCount(); ++item) {
        qobject_cast<QCPItemText*>(plot().item(item))->setColor(theme().muted);
    }
    plot().axisRect()->setMargins({labelWidth, 0, 0, 0});
    plot().xAxis->setRange(0, top);
    Plot::setAxis(*plot().yAxis, {-0.5, static_cast<double>(labels.size()) - 0.5}, labels);
    plot().paintOn(canvas, rest);
}

} // namespace stepscope::ui
