#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// Adds a rank's GpuActivity and GpuGaps to the run, and StepGpu to each of the captured steps.
void measureGpuTime(Run& run, int rank, const Trace& trace, const PhaseLine& phases,
                    const std::vector<Step*>& captured);

/// What idle time during a phase is blamed on. Empty for the passes and the optimizer, which feed the GPU.
std::optional<IdleCause> idleCauseOf(Phase phase);

} // namespace stepscope
