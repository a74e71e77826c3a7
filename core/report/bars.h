#pragma once

#include "core/report/series.h"

namespace stepscope {

struct Bar {
    double value = 0;
    std::string text; ///< Beside the bar: its value, and its difference from the baseline.
    Ink ink;
    double start = 0;         ///< Where it floats, as in a waterfall. `value` is its end.
    bool isPredicted = false; ///< Hatched, so that it cannot pass for a measurement.
};

struct BarGroup {
    std::string label;
    std::vector<Bar> bars; ///< Equally many in every group.
};

/// Horizontal bars in groups.
struct BarData {
    std::string title;
    std::string whyEmpty;
    Unit unit = Unit::Seconds;
    std::vector<BarGroup> groups;
    std::vector<LegendEntry> legend;
    bool illustrates =
        false; ///< A table beside it has the figures, so text leaves it out and paper draws it.
};

/// For the terminal and Markdown, which cannot draw bars.
TextTable asTable(const BarData& bars);

/// A group a category, with a bar a run. Only categories that are small in every run are taken together.
BarData categoryBars(const RunSet& set);
/// One run's longest kernels.
BarData topKernelBars(const RunSet& set, std::size_t run);

} // namespace stepscope
