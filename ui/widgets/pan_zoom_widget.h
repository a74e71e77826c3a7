#pragma once

#include "core/report/run_axis.h"

#include <QWidget>

namespace stepscope::ui {

/// Draws nothing unless the widget has the focus.
void drawFocusRing(QPainter& painter, const QWidget& widget, const QRect& around);

/// The mouse and the keys of everything that has an x axis: drag or A and D to pan, Ctrl+wheel or W and S
/// to zoom, Shift+drag to select, double-click or 0 to reset.
class PanZoomWidget : public QWidget {
public:
    PanZoomWidget();

    [[nodiscard]] virtual Range view() const = 0;
    /// The implementation keeps it within bounds.
    virtual void requestView(Range view) = 0;
    [[nodiscard]] virtual QRect dataArea() const = 0;

    [[nodiscard]] double xAt(double pixel) const;
    [[nodiscard]] double pixelAt(double x) const;

protected:
    [[nodiscard]] virtual double minViewWidth() const = 0;
    virtual void resetView() = 0;
    virtual void selectRange(Range range) = 0;
    virtual void hoverAt(std::optional<QPoint> position) = 0;
    virtual void clickAt(QPoint /*position*/) {}

    /// The range being dragged out, else `selected`.
    void paintSelection(QPainter& painter, std::optional<Range> selected) const;

    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void leaveEvent(QEvent* event) override;

private:
    void panBy(double share);
    void zoomBy(double factor);

    struct Drag {
        QPoint start;
        Range startView;
        bool selects = false;
        bool moved = false;
    };

    std::optional<Drag> drag_;
    std::optional<Range> draggedRange_;
    std::optional<QPoint> pointer_;
};

} // namespace stepscope::ui
