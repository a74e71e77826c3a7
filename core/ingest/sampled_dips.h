#pragma once

#include "core/run/phase_line.h"
#include "core/run/run.h"

namespace stepscope {

/// Where no kernels were captured, turns the dips of the main GPU's sampled utilisation into GpuGaps, each
/// with what the first rank's host did most of the time, if that was not feeding the GPU.
void addSampledDips(Run& run, const PhaseLine& phases);

} // namespace stepscope
