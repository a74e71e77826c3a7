#pragma once

#include "core/analysis/replay/scenario.h"

namespace stepscope {

/// What autocast leaves of the activations' bytes: it keeps some in fp32.
inline constexpr double autocastActivationShare = 0.7;

/// Times are seconds a step.
struct Prediction {
    double measured = 0;
    double step = 0;
    Range range;
    double work = 1;   ///< Samples a step, against the run's.
    std::string limit; ///< What sets the pace then: "the GPU's matrix multiplies".
    std::vector<std::string> assumptions;
    std::optional<double> peakBytes; ///< Of tensors, on the longest input. Empty without a memory profile.
    std::optional<bool> fits;

    /// For the work of one of the run's steps, like the next.
    [[nodiscard]] double stepAtEqualWork() const { return step / work; }
    [[nodiscard]] Range saving() const { return {measured - range.high / work, measured - range.low / work}; }
};

/// Throws Unpredictable.
Prediction predict(const Baseline& baseline, const Edit& edit);

/// How the replay was made and how near it came, in a sentence or two.
std::string describeReplay(const FittedModel& fitted);

} // namespace stepscope
