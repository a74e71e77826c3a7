#pragma once

#include "core/analysis/code_times.h"

namespace stepscope {

/// Each phase's time by line: from the window's costs as far as they go, and from stack samples for the rest.
std::vector<LineTime> lineTimes(const Run& run, const Summary& summary, const std::vector<CostTime>& costs);

/// The part of the wait for data, in seconds a step, that goes to starting the loader's workers again.
double workerRestartTime(const Run& run);

} // namespace stepscope
