#pragma once

#include <optional>
#include <string_view>

namespace stepscope::logs {

/// What a logger prints in a training loop, as in "2026-01-05 12:00:01,5 INFO step 100/500 loss 0.3".
struct StepLine {
    std::string_view counter; ///< "step", "iteration" or "batch".
    double step = 0;
    double total = 0;                ///< 0 where the line has none.
    std::optional<double> timeOfDay; ///< In seconds.
    std::optional<double> loss;
};

/// Empty unless the line has a step and a loss, and no word of evaluation before that.
std::optional<StepLine> stepLineIn(std::string_view line);

} // namespace stepscope::logs
