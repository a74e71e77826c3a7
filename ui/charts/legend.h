#pragma once

#include "ui/models/chart_text.h"

#include <QPainter>

namespace stepscope::ui {

/// Wrapped to the width.
int legendHeight(const std::vector<LegendEntry>& legend, int width);
void drawLegend(QPainter& painter, const Theme& theme, const std::vector<LegendEntry>& legend, QPoint topLeft,
                int width);

} // namespace stepscope::ui
