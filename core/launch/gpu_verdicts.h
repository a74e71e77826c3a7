#pragma once

#include "core/run/run.h"

// Judges recordings of core/python/gpu_workload.py, made with the collector and a final
// profiler window. A check without evidence fails.
namespace stepscope {

struct CheckResult {
    std::string name;
    std::optional<bool> passed; ///< Empty where it does not apply to this GPU.
    std::string detail;
};

CheckResult checkKernelsInSteps(const Run& run);
CheckResult checkGraphs(const Run& run);
CheckResult checkNvmlAgainstKernels(const Run& run);
CheckResult checkHandover(const Run& run);
CheckResult checkAgainstProfiler(const Run& run);
CheckResult checkOverhead(const std::vector<Run>& bare, const std::vector<Run>& collected);

} // namespace stepscope
