#pragma once

#include "core/run/run.h"

namespace stepscope {

/// Marks warm-up, and steps that stayed slow after a GPU profiler window.
void assignStepRoles(Run& run);

} // namespace stepscope
