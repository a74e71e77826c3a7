#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// Adds the settings and facts that a trace's operators and kernels show, where the run lacks them. The
/// trace's intervals have their steps.
void observeTrace(Run& run, const Trace& trace, std::size_t capturedSteps);

/// The dtype in which each operator spent most of its time, by name; empty where unknown.
std::vector<std::string> operatorPrecisions(const Trace& trace);

} // namespace stepscope
