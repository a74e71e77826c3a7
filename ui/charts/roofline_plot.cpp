#include "ui/charts/roofline_plot.h"

#include "core/analysis/speed/expected_speed.h"
#include "core/base/units.h"
#include "core/trace/kernel_names.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"
#include "ui/widgets/controls.h"

#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>

#include <cmath>

namespace stepscope::ui {
namespace {

QString powerOfTen(int power) {
    constexpr std::array prefixes{"", " k", " M", " G", " T", " P", " E"};
    const int group = std::clamp(power / 3, 0, static_cast<int>(prefixes.size()) - 1);
    return QString::number(std::pow(10, power - 3 * group)) + prefixes.at(static_cast<std::size_t>(group));
}

} // namespace

RooflinePlot::RooflinePlot() {
    nameWidget(this, "Roofline");
    setMinimumHeight(150);
}

void RooflinePlot::setOperators(const std::vector<OperatorTime>& operators, const Roofline& roofline) {
    constexpr std::size_t maxDots = 200;
    dots_.clear();
    for (const OperatorTime& op : operators) {
        if (op.flops > 0 && op.bytes > 0 && dots_.size() < maxDots) {
            const double share = dots_.empty() ? 1 : op.time / dots_.front().op.time;
            dots_.push_back({op,
                             {std::log10(*op.flops / *op.bytes), std::log10(*op.flops / op.time)},
                             std::max(2.5, 9 * std::sqrt(share))});
        }
    }
    const std::string type =
        dots_.empty() ? "" : dots_.front().op.shapes.substr(0, dots_.front().op.shapes.find('['));
    const auto peak = roofline.flops.find(type);
    peak_ = peak != roofline.flops.end() ? std::optional(peak->second) : std::nullopt;
    bandwidth_ = roofline.bytesPerSecond;
    precision_ = qt(type);
    std::vector<QPointF> points(dots_.size());
    std::ranges::transform(dots_, points.begin(), &Dot::logs);
    if (peak_ && !points.empty()) {
        points.emplace_back(bandwidth_ ? std::log10(*peak_ / *bandwidth_) : points.front().x(),
                            std::log10(*peak_));
    }
    const QRectF all = QPolygonF(QList<QPointF>(points.begin(), points.end())).boundingRect();
    range_ = QRectF(QPointF(std::floor(all.left() - 0.2), std::floor(all.top() - 0.2)),
                    QPointF(std::ceil(all.right() + 0.2), all.bottom() + 0.5));
    update();
}

QRectF RooflinePlot::frame() const {
    return QRectF(rect()).adjusted(44, 6, -14, -34);
}

QPointF RooflinePlot::toPixels(QPointF logs) const {
    return {frame().left() + frame().width() * (logs.x() - range_.left()) / range_.width(),
            frame().bottom() - frame().height() * (logs.y() - range_.top()) / range_.height()};
}

void RooflinePlot::paintAxes(QPainter& painter) const {
    const Theme& theme = Theme::current();
    const auto tick = [&](QLineF line, QRectF label, int alignment, int power) {
        painter.setPen(theme.grid);
        painter.drawLine(line);
        painter.setPen(theme.muted);
        painter.drawText(label, alignment, powerOfTen(power));
    };
    for (int power = static_cast<int>(range_.left()); power <= range_.right(); ++power) {
        const double x = toPixels({static_cast<double>(power), 0}).x();
        tick({x, frame().top(), x, frame().bottom()}, {x - 30, frame().bottom() + 2, 60, 15}, Qt::AlignCenter,
             power);
    }
    for (int power = static_cast<int>(range_.top()); power <= range_.bottom(); ++power) {
        const double y = toPixels({0, static_cast<double>(power)}).y();
        tick({frame().left(), y, frame().right(), y}, {0, y - 8, frame().left() - 6, 16},
             Qt::AlignRight | Qt::AlignVCenter, power);
    }
    painter.drawText(rect(), Qt::AlignBottom | Qt::AlignHCenter,
                     "FLOP/s against FLOPs a byte; a dot's area is its time");
}

void RooflinePlot::paintRoof(QPainter& painter) const {
    if (!peak_) {
        return;
    }
    const double top = std::log10(*peak_);
    const double ridge = bandwidth_ ? std::log10(*peak_ / *bandwidth_) : range_.left();
    painter.setPen(QPen(Theme::current().muted, 1.5));
    painter.drawPolyline(QPolygonF({toPixels({range_.left(), top - (ridge - range_.left())}),
                                    toPixels({ridge, top}), toPixels({range_.right(), top})}));
    // No operator lies above the slope, so this corner is free.
    painter.drawText(QRectF(frame()).adjusted(4, 0, 0, 0), Qt::AlignLeft | Qt::AlignTop,
                     (precision_ + " peak, ").trimmed() + " " + qt(formatFlops(*peak_)) + "/s");
}

void RooflinePlot::paintEvent(QPaintEvent* /*event*/) {
    const Theme& theme = Theme::current();
    QPainter painter(this);
    painter.setFont(uiFont(11));
    if (dots_.empty()) {
        painter.setPen(theme.muted);
        painter.drawText(rect(), Qt::AlignCenter | Qt::TextWordWrap,
                         "No matrix work with known shapes and types.");
        return;
    }
    paintAxes(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setClipRect(frame());
    paintRoof(painter);
    for (const Dot& dot : dots_) {
        const QColor colour = theme.of(classifyOperator(dot.op.name).category);
        painter.setPen(colour);
        painter.setBrush(theme.tint(colour, 0.5));
        painter.drawEllipse(toPixels(dot.logs), dot.radius, dot.radius);
    }
}

bool RooflinePlot::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) {
        return QWidget::event(event);
    }
    const auto* help = static_cast<QHelpEvent*>(event);
    const auto dot = std::find_if(dots_.rbegin(), dots_.rend(), [&](const Dot& each) {
        return QLineF(toPixels(each.logs), help->pos()).length() <= each.radius + 2;
    });
    if (dot != dots_.rend()) {
        const OperatorTime& op = dot->op;
        const std::string distance =
            op.floor ? ", " + formatNumber(op.time / *op.floor) + " times what the roofline allows" : "";
        QToolTip::showText(help->globalPos(),
                           plainTooltip(qt(op.name + "\n" + op.shapes + "\n" + formatDuration(op.time) +
                                           " a step" + distance)),
                           this);
    }
    return true;
}

} // namespace stepscope::ui
