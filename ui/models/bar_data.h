#pragma once

#include "ui/models/chart_data.h"

namespace stepscope::ui {

struct Bar {
    double value = 0;
    QString text; ///< Beside the bar: its value, and its difference from the baseline.
    QColor colour;
};

struct BarGroup {
    QString label;
    std::vector<Bar> bars; ///< Equally many in every group.
};

/// Horizontal bars in groups.
struct BarData {
    QString title;
    QString whyEmpty;
    Unit unit = Unit::Seconds;
    std::vector<BarGroup> groups;
    std::vector<LegendEntry> legend;
};

BarData categoryBars(const RunSet& set, const Theme& theme);
BarData topKernelBars(const RunSet& set, const Theme& theme);
/// The runs by speed against the baseline, the fastest first.
BarData rankingBars(const RunSet& set, const Theme& theme);

/// What to do about runs without kernels.
QString whyNoKernels();

} // namespace stepscope::ui
