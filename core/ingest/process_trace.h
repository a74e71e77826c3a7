#pragma once

#include "core/journal/journal_reader.h"
#include "core/trace/trace.h"

namespace stepscope {

/// All that was traced in one rank's processes, on the run's clock, which their steps are on already. A trace
/// that cannot be read becomes a note.
std::optional<Trace> readProcessTraces(Run& run, const std::vector<Journal*>& processes);

} // namespace stepscope
