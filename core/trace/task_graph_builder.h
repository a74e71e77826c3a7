#pragma once

#include "core/trace/cost_table.h"
#include "core/trace/trace.h"

namespace stepscope {

/// Adds a graph of the first few of one rank's captured steps, unless the trace has no launches or the run
/// has graphs enough. `costs` is empty for ranks without a code profile.
void addTaskGraph(Run& run, const Trace& trace, const PhaseLine& phases, const std::vector<Step*>& captured,
                  const std::vector<CostStretch>& costs);

} // namespace stepscope
