#pragma once

#include "core/analysis/comparison.h"

namespace stepscope {

struct StatedObstacle {
    Obstacle kind;
    std::string reason; ///< One sentence, to lead the summary.
    std::string detail; ///< The evidence, and what to do.
};

/// What keeps the runs from being compared, given the comparison's speed-up and verdict.
std::optional<StatedObstacle> findObstacle(const Comparison& comparison, const Analysis& baseline,
                                           const Analysis& run);

/// One rank's arithmetic, where it is known.
std::optional<double> flopsPerStepOf(const Analysis& analysis);

} // namespace stepscope
