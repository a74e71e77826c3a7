#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// Sets every interval's step: a host interval's by its start, and device work's by the call that launched
/// it. Steps that were not captured whole get none. Gives each captured step its device time by launching
/// phase, unless it has that already. Returns, by kernel name, whether only the optimizer launched it; empty
/// where no captured step did.
std::vector<std::optional<bool>> attributeToSteps(Trace& trace, const PhaseLine& phases,
                                                  const std::vector<Step*>& captured);

/// Device work by step and name; without any, the operators' self time. `kernel` is an index into
/// trace.names.
std::vector<KernelTotal> totalsByStep(const Trace& trace);

} // namespace stepscope
