#pragma once

#include "core/analysis/analysis.h"

namespace stepscope {

/// One of a run's figures, worded once for every front end.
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

/// "0.175 s/it, 183 samples/s (24 of 30 steps, without ...)".
std::string describeSpeed(const Summary& summary);

} // namespace stepscope
