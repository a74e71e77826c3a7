#pragma once

#include "core/analysis/code_times.h"

#include <QWidget>

namespace stepscope::ui {

/// Matrix work by its FLOPs a byte and its FLOP/s, under the device's two limits. A dot's area is its time.
class RooflinePlot : public QWidget {
public:
    RooflinePlot();

    void setOperators(const std::vector<OperatorTime>& operators, const Roofline& roofline);
    [[nodiscard]] std::size_t dotCount() const { return dots_.size(); }

protected:
    void paintEvent(QPaintEvent* event) override;
    bool event(QEvent* event) override;

private:
    struct Dot {
        OperatorTime op;
        QPointF logs; ///< Powers of ten.
        double radius = 0;
    };

    [[nodiscard]] QRectF frame() const;
    [[nodiscard]] QPointF toPixels(QPointF logs) const;
    void paintAxes(QPainter& painter) const;
    void paintRoof(QPainter& painter) const;

    std::vector<Dot> dots_; ///< Longest first.
    std::optional<double> peak_;
    std::optional<double> bandwidth_;
    QString precision_;
    QRectF range_;
};

} // namespace stepscope::ui
