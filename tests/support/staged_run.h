#pragma once

#include "core/run/run.h"

namespace stepscope::test {

/// An invented GPU run with round numbers, for the window's tests and benchmark. A step waits `dataWait` for
/// data with the GPU idle, then computes for 40 ms: forward 10, backward 25 and optimizer 5. Kernels fill 90%
/// of those 40 ms, in equal parts a matrix multiply, an addition, a softmax and the optimizer.
struct StagedRun {
    std::string name = "staged";
    std::int32_t steps = 24;
    std::int32_t capturedSteps = 4; ///< The last ones. The first two steps are warm-up.
    Nanos dataWait = 60 * millisecond;
    std::string precision = "fp32";
    int ranks = 1;
    int kernelsPerStep = 8; ///< A multiple of four. Each has a launch call inside two nested operators.

    [[nodiscard]] Capture capture() const;
};

} // namespace stepscope::test
