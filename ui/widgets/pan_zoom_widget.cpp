#include "ui/widgets/pan_zoom_widget.h"

#include "ui/models/theme.h"

#include <QApplication>
#include <QMouseEvent>
#include <QPainter>
#include <QToolTip>

#include <cmath>

namespace stepscope::ui {

void drawFocusRing(QPainter& painter, const QWidget& widget, const QRect& around) {
    if (widget.hasFocus()) {
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(QPen(Theme::current().accent, 1));
        painter.setBrush(Qt::NoBrush);
        painter.drawRoundedRect(QRectF(around).adjusted(0.5, 0.5, -0.5, -0.5), 3, 3);
    }
}

PanZoomWidget::PanZoomWidget() {
    setMouseTracking(true);
    setFocusPolicy(Qt::StrongFocus);
    setAttribute(Qt::WA_OpaquePaintEvent);
}

double PanZoomWidget::xAt(double pixel) const {
    const QRect area = dataArea();
    return view().low + (pixel - area.left()) / std::max(area.width(), 1) * widthOf(view());
}

double PanZoomWidget::pixelAt(double x) const {
    const QRect area = dataArea();
    return area.left() + (x - view().low) / widthOf(view()) * area.width();
}

void PanZoomWidget::paintSelection(QPainter& painter, std::optional<Range> selected) const {
    const auto range = draggedRange_ ? draggedRange_ : selected;
    if (!range) {
        return;
    }
    const QRectF area = dataArea();
    const double left = std::max(pixelAt(range->low), area.left());
    const double right = std::min(pixelAt(range->high), area.right());
    if (right < left) {
        return;
    }
    QColor colour = Theme::current().accent;
    painter.fillRect(QRectF(left, area.top(), 1, area.height()), colour);
    painter.fillRect(QRectF(right - 1, area.top(), 1, area.height()), colour);
    colour.setAlpha(40);
    painter.fillRect(QRectF(left, area.top(), right - left, area.height()), colour);
}

void PanZoomWidget::mousePressEvent(QMouseEvent* event) {
    if (event->button() == Qt::LeftButton || event->button() == Qt::MiddleButton) {
        drag_ = Drag{event->pos(), view(), event->modifiers().testFlag(Qt::ShiftModifier)};
    }
}

void PanZoomWidget::mouseMoveEvent(QMouseEvent* event) {
    pointer_ = event->pos();
    if (!drag_) {
        hoverAt(pointer_);
        return;
    }
    const int distance = event->pos().x() - drag_->start.x();
    drag_->moved = drag_->moved || std::abs(distance) >= QApplication::startDragDistance() / 2;
    if (!drag_->moved) {
        return;
    }
    QToolTip::hideText();
    if (drag_->selects) {
        const double from = std::clamp(xAt(drag_->start.x()), view().low, view().high);
        const double to = std::clamp(xAt(event->pos().x()), view().low, view().high);
        draggedRange_ = {std::min(from, to), std::max(from, to)};
        update();
    } else {
        const double shift = -distance * widthOf(drag_->startView) / std::max(dataArea().width(), 1);
        requestView({drag_->startView.low + shift, drag_->startView.high + shift});
    }
}

void PanZoomWidget::mouseReleaseEvent(QMouseEvent* event) {
    const auto drag = std::exchange(drag_, std::nullopt);
    if (const auto range = std::exchange(draggedRange_, std::nullopt); range && widthOf(*range) > 0) {
        selectRange(*range);
    } else if (drag && !drag->moved) {
        clickAt(event->pos());
    }
    update();
}

void PanZoomWidget::mouseDoubleClickEvent(QMouseEvent* event) {
    if (dataArea().contains(event->pos())) {
        resetView();
    }
}

void PanZoomWidget::wheelEvent(QWheelEvent* event) {
    constexpr double notch = 120;
    const QPoint turn = event->angleDelta();
    pointer_ = event->position().toPoint();
    if (event->modifiers().testFlag(Qt::ControlModifier)) {
        zoomBy(std::pow(0.75, turn.y() / notch));
    } else if (std::abs(turn.x()) > std::abs(turn.y()) || event->modifiers().testFlag(Qt::ShiftModifier)) {
        panBy(-0.1 * (turn.x() + turn.y()) / notch);
    } else {
        event->ignore();
    }
}

void PanZoomWidget::keyPressEvent(QKeyEvent* event) {
    constexpr double zoomStep = 0.75;
    constexpr double panStep = 0.12;
    switch (event->key()) {
    case Qt::Key_W:
    case Qt::Key_Plus: zoomBy(zoomStep); break;
    case Qt::Key_S:
    case Qt::Key_Minus: zoomBy(1 / zoomStep); break;
    case Qt::Key_A:
    case Qt::Key_Left: panBy(-panStep); break;
    case Qt::Key_D:
    case Qt::Key_Right: panBy(panStep); break;
    case Qt::Key_0: resetView(); break;
    default: QWidget::keyPressEvent(event);
    }
}

void PanZoomWidget::leaveEvent(QEvent* /*event*/) {
    pointer_.reset();
    hoverAt({});
}

void PanZoomWidget::panBy(double share) {
    const double shift = share * widthOf(view());
    requestView({view().low + shift, view().high + shift});
}

void PanZoomWidget::zoomBy(double factor) {
    const bool pointed = pointer_ && dataArea().contains(*pointer_);
    const double anchor = pointed ? xAt(pointer_->x()) : (view().low + view().high) / 2;
    QToolTip::hideText();
    requestView(zoomed(view(), anchor, factor, minViewWidth()));
}

} // namespace stepscope::ui
