#pragma once

#include "core/trace/cost_table.h"
#include "core/trace/trace.h"

namespace stepscope {

/// Places the host's time and the GPU's work in the first few of these steps that have operators. Fills the
/// profile's places, modules and costs, and returns when the host worked on which cost.
std::vector<CostStretch> measureCodeCosts(CodeProfile& profile, const Trace& trace, const PhaseLine& phases,
                                          const std::vector<Step*>& steps);

} // namespace stepscope
