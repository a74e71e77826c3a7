#pragma once

#include "core/analysis/code_times.h"

namespace stepscope {

/// Turns each cost of the profiled steps into its part of the same phase in the headline steps. The host's
/// time in a phase that has stack samples is left to those.
std::vector<CostTime> scaleToCleanSteps(const Run& run, const Summary& summary);

/// The first rank's samples in a phase other than the passes, without lines that only wait for the GPU.
std::vector<const SourceSample*> samplesThatPlace(const Run& run, Phase phase);

} // namespace stepscope
