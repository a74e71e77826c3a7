#pragma once

#include "ui/charts/chart.h"
#include "ui/models/chart_text.h"

#include <qcustomplot.h>

namespace stepscope::ui {

/// A QCustomPlot that is never shown. It paints straight onto a canvas, which spares it two
/// full-size buffers and their blending in every frame.
class Chart::Plot : public QCustomPlot {
public:
    static constexpr int labelPixels = 11;

    Plot();

    void useTheme(const Theme& theme);
    void paintOn(Canvas& canvas, const QRect& area);
    static void setAxis(QCPAxis& axis, Range range, const std::vector<Tick>& ticks);
};

} // namespace stepscope::ui
