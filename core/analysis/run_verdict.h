#pragma once

#include "core/analysis/analysis.h"

namespace stepscope {

/// Chooses the analysis's lead and words its verdict, from the summary, the expected speed and the findings.
void addVerdict(Analysis& analysis);

} // namespace stepscope
