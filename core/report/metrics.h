#pragma once

#include "core/analysis/analysis.h"

namespace stepscope {

/// One of a run's figures, worded once for the window, the PDF and the Markdown summary.
struct Metric {
    std::string label;
    std::optional<std::string> value;
    std::string definition;
    std::string whyUnmeasured;
    bool headline = false; ///< One of the six that stand above a run's charts.
};

/// The same figures, in the same order, for every run.
std::vector<Metric> metricsOf(const Analysis& analysis);

/// "Tesla V100, fp32, batch 32, 8 ranks": as much of it as was observed.
std::string describeSetup(const Run& run);

/// "175 ms to 210 ms".
std::string formatDurationRange(Range seconds);

} // namespace stepscope
