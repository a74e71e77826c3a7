#pragma once

#include "core/analysis/finding.h"
#include "core/analysis/replay/prediction.h"

namespace stepscope {

/// A gain below this share of the step is not worth a change.
inline constexpr double minWorthwhileShare = 0.01;

/// The findings' fixes, each the one that gains most after those before it.
struct Plan {
    struct Stage {
        std::string finding; ///< Its id.
        std::string title;
        Prediction after; ///< With all fixes up to this one.
    };

    std::vector<Stage> stages;
    std::optional<double> stepsLeft; ///< Of the job, where its length is known.
};

Plan planFixes(const Baseline& baseline, const std::vector<Finding>& findings);

} // namespace stepscope
