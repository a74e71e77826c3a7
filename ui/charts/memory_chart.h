#pragma once

#include "core/run/memory_profile.h"

#include <QWidget>

namespace stepscope::ui {

/// One step's tensors over time, stacked by role, above a strip of its phases.
class MemoryChart : public QWidget {
public:
    /// `top` is the highest of all runs on show, so that their charts compare.
    MemoryChart(const QString& runLabel, std::vector<MemoryPoint> curve, double top);

protected:
    void paintEvent(QPaintEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;

private:
    [[nodiscard]] QRectF plotArea() const;
    [[nodiscard]] double xOf(const MemoryPoint& point) const;
    [[nodiscard]] double yOf(double bytes) const;
    void paintPhases(QPainter& painter) const;

    std::vector<MemoryPoint> curve_;
    double top_;
};

} // namespace stepscope::ui
