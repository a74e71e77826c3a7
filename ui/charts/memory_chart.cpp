#include "ui/charts/memory_chart.h"
#include "core/base/units.h"
#include "core/report/memory_report.h"
#include "core/report/ticks.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

#include <QMouseEvent>
#include <QPainter>
#include <QToolTip>

namespace stepscope::ui {
namespace {

constexpr int phaseStripHeight = 20;

} // namespace

MemoryChart::MemoryChart(const QString& runLabel, std::vector<MemoryPoint> curve, double top)
    : curve_(std::move(curve)), top_(std::max(1.05 * top, 1.0)) {
    setObjectName("Memory of " + runLabel);
    setAccessibleName(objectName());
    setMinimumSize(220, 220);
    setMouseTracking(true);
}

QRectF MemoryChart::plotArea() const {
    return QRectF(rect()).adjusted(56, 8, -4, -phaseStripHeight - 4);
}

/// Points are evenly spaced, since the host makes most allocations in a burst and then waits.
double MemoryChart::xOf(const MemoryPoint& point) const {
    const auto position = static_cast<double>(&point - curve_.data());
    return plotArea().left() +
           plotArea().width() * position / std::max(static_cast<double>(curve_.size()) - 1, 1.0);
}

double MemoryChart::yOf(double bytes) const {
    return plotArea().bottom() - plotArea().height() * bytes / top_;
}

void MemoryChart::paintEvent(QPaintEvent* /*event*/) {
    const Theme& theme = Theme::current();
    const QRectF area = plotArea();
    QPainter painter(this);
    painter.setFont(uiFont(11));
    for (const Tick& tick : ticksFor({0, top_}, Unit::Bytes, 4)) {
        painter.setPen(QPen(theme.grid, 0));
        painter.drawLine(QLineF(area.left(), yOf(tick.value), area.right(), yOf(tick.value)));
        painter.setPen(theme.muted);
        painter.drawText(QRectF(0, yOf(tick.value) - 8, area.left() - 6, 16),
                         Qt::AlignRight | Qt::AlignVCenter, qt(tick.label));
    }
    for (std::size_t index = 0; index + 1 < curve_.size(); ++index) {
        const double left = std::floor(xOf(curve_[index]));
        const double right = std::max(std::floor(xOf(curve_[index + 1])), left + 1);
        double below = 0;
        // What lasts longest lies lowest.
        for (const MemoryRole role : {MemoryRole::Other, MemoryRole::Parameters, MemoryRole::Optimizer,
                                      MemoryRole::Gradients, MemoryRole::Activations}) {
            const double above = below + curve_[index].bytes[role];
            painter.fillRect(
                QRectF(QPointF(left, std::round(yOf(above))), QPointF(right, std::round(yOf(below)))),
                theme.of(inkOf(role)));
            below = above;
        }
    }
    paintPhases(painter);
}

void MemoryChart::paintPhases(QPainter& painter) const {
    const Theme& theme = Theme::current();
    for (auto first = curve_.begin(); first + 1 < curve_.end();) {
        const auto end = std::find_if(first + 1, curve_.end() - 1,
                                      [&](const MemoryPoint& point) { return point.phase != first->phase; });
        const QRectF box(xOf(*first), plotArea().bottom() + 3, xOf(*end) - xOf(*first), phaseStripHeight);
        const QString label = first->phase == Phase::Other ? "" : qt(labelOf(first->phase));
        painter.setPen(QPen(theme.border, 0));
        painter.drawLine(QLineF(box.topLeft(), box.bottomLeft()));
        painter.setPen(theme.muted);
        painter.drawText(box, Qt::AlignCenter,
                         painter.fontMetrics().horizontalAdvance(label) + 4 < box.width() ? label : "");
        first = end;
    }
}

void MemoryChart::mouseMoveEvent(QMouseEvent* event) {
    const auto next = std::ranges::find_if(
        curve_, [&](const MemoryPoint& point) { return xOf(point) > event->position().x(); });
    const MemoryPoint& point = next == curve_.begin() ? *next : next[-1];
    QString text = qt(formatBytes(point.bytes.sum())) + " in all";
    for (const MemoryRole role : allOf<MemoryRole>()) {
        text += "\n" + qt(labelOf(role)) + " " + qt(formatBytes(point.bytes[role]));
    }
    QToolTip::showText(event->globalPosition().toPoint(), text, this);
}

} // namespace stepscope::ui
