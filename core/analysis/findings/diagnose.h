#pragma once

#include "core/analysis/analysis.h"

namespace stepscope::findings {

/// Runs every rule, lets causes demote their symptoms, and orders the findings. Reads the analysis's run,
/// summary and expected speed.
void diagnose(Analysis& analysis);

} // namespace stepscope::findings
