#pragma once

#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

/// How to make the changes in the run's framework, and then the advice.
std::string describeFix(const Fix& fix, const Evidence& evidence);

// These also serve as advice, where a run does not show the value to change.
std::string howToLaunchLess(const Evidence& evidence);
std::string howToEvaluateLess(const Evidence& evidence);
inline constexpr const char* howToFreeGpuMemory = "Use a smaller batch with more gradient accumulation, or "
                                                  "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";

/// Whether each new shape compiles again.
bool needsFixedShapes(const Run& run);

} // namespace stepscope::findings
