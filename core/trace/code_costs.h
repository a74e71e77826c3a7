#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// Places the host's time and the GPU's work in the first few of these steps that have operators. Fills the
/// profile's places, modules and costs.
void measureCodeCosts(CodeProfile& profile, const Trace& trace, const PhaseLine& phases,
                      const std::vector<Step*>& steps);

} // namespace stepscope
