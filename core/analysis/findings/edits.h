#pragma once

#include "core/analysis/replay/changes.h"

namespace stepscope::findings {

/// This share of what the edit does.
Edit partly(Edit edit, double share);
/// For a measured cost of which the run cannot show how much will go: anything from nothing to the whole
/// edit.
Edit atMost(Edit edit);

/// Each leaves the share that it is given.
Edit phaseScaled(Phase phase, double share);
Edit computeScaled(double share);
Edit stepScaled(double share);
/// In the passes and the optimizer.
Edit launchingScaled(double share);

} // namespace stepscope::findings
