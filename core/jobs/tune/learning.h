#pragma once

#include "core/jobs/tune/appliable.h"

#include <functional>

namespace stepscope {

/// The variations of the baseline that show how far chance and rounding alone move its learning.
enum class Yardstick { Rounded, LowerPrecision, Reseeded };

struct LearningVerdict {
    Learning learning = Learning::Differs;
    /// False where the baseline does not repeat itself well enough to show a fault. The class is then the
    /// changes' usual one.
    bool isProven = true;
    std::string reason;
};

/// `yardstick` runs that variation, if it has not yet; it returns null where that failed.
LearningVerdict judgeLearning(const Run& baseline, const Run& trial, const std::vector<std::string>& changes,
                              const std::function<const Run*(Yardstick)>& yardstick);

} // namespace stepscope
