#pragma once

#include "core/analysis/summary.h"

#include <span>

namespace stepscope {

/// A run's time for one unit of work, and how well its steps pin that down.
struct CostEstimate {
    double cost = 0;
    double variance = 0; ///< Of the estimate.
    double degreesOfFreedom = 1;
};

/// From each step's time and work, in order. Where no step was timed, `seconds` holds the one mean.
CostEstimate estimateCost(std::span<const double> seconds, std::span<const double> work);

/// Half the width of the 95% interval of the difference between two costs.
double marginOfDifference(const CostEstimate& one, const CostEstimate& other);

/// The 95% interval of the baseline's cost over the run's.
Range speedupInterval(const CostEstimate& baseline, const CostEstimate& run);

} // namespace stepscope
