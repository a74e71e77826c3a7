#include "ui/charts/legend.h"

namespace stepscope::ui {
namespace {

constexpr int legendLineHeight = 16;
constexpr int legendSwatch = 9;
constexpr int legendTextOffset = legendSwatch + 4;
constexpr int legendGap = 8;

QFont legendFont() {
    return uiFont(11);
}

std::vector<QRect> legendPlaces(const std::vector<LegendEntry>& legend, int width) {
    const QFontMetrics metrics(legendFont());
    std::vector<QRect> places;
    QPoint next;
    for (const LegendEntry& entry : legend) {
        constexpr int maxWidth = 240;
        const int wanted =
            std::min({legendTextOffset + metrics.horizontalAdvance(qt(entry.label)) + 2, maxWidth, width});
        if (next.x() > 0 && next.x() + wanted > width) {
            next = {0, next.y() + legendLineHeight};
        }
        places.emplace_back(next, QSize(wanted, legendLineHeight));
        next.rx() += wanted + legendGap;
    }
    return places;
}

} // namespace

int legendHeight(const std::vector<LegendEntry>& legend, int width) {
    return legend.empty() ? 0 : legendPlaces(legend, width).back().bottom() + 1;
}

void drawLegend(QPainter& painter, const Theme& theme, const std::vector<LegendEntry>& legend, QPoint topLeft,
                int width) {
    painter.setFont(legendFont());
    painter.setPen(theme.muted);
    const std::vector<QRect> places = legendPlaces(legend, width);
    for (std::size_t index = 0; index < places.size(); ++index) {
        const QRect place = places[index].translated(topLeft);
        const QRect text = place.adjusted(legendTextOffset, 0, 0, 0);
        painter.fillRect(place.left(), place.center().y() - legendSwatch / 2 + 1, legendSwatch, legendSwatch,
                         theme.of(legend[index].ink));
        painter.drawText(
            text, Qt::AlignVCenter | Qt::TextDontClip | Qt::TextSingleLine,
            QFontMetrics(legendFont()).elidedText(qt(legend[index].label), Qt::ElideMiddle, text.width()));
    }
}

} // namespace stepscope::ui
