#pragma once

#include "core/trace/cost_table.h"
#include "core/trace/trace.h"

namespace stepscope {

/// Gives the run its memory profile, from the allocator's events in the first rank's steps that have costs.
void measureMemory(Run& run, const Trace& trace, const PhaseLine& phases, const std::vector<Step*>& captured,
                   const std::vector<CostStretch>& costs);

} // namespace stepscope
