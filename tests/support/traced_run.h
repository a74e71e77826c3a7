#pragma once

#include "core/run/run.h"

namespace stepscope::test {

/// An invented trace, analysed as an imported one is. Each of three steps takes 100 ms:
///
///      0 to  30  the host loads data and the GPU idles
///     30 to  60  the forward pass, one kernel
///     60 to  70  zero_grad: 50 fills of 10 us, none of whose gaps is long
///     70 to 100  the backward pass, one kernel
struct TracedRun {
    std::string name = "traced";
    int ranks = 1;
    int stalledRank = -1; ///< Its forward kernel lasts 1 ms.

    [[nodiscard]] Capture capture() const;
};

} // namespace stepscope::test
