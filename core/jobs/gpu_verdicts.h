#pragma once

#include "core/run/run.h"
#include "core/spec/finetune_spec.h"

// Judges recordings of core/python/gpu_workload.py and of the built-in fine-tune. A check without evidence
// fails.
namespace stepscope {

struct CheckResult {
    std::string name;
    std::optional<bool> passed; ///< Empty where it does not apply to this GPU.
    std::string detail;
};

// These compare the run with the workload's own measurements, which it stores as facts.
CheckResult checkStepTime(const Run& run);
CheckResult checkBusyTime(const Run& run);
CheckResult checkKernelCounts(const Run& run);
CheckResult checkOtherGpusUntouched(const Run& run);

CheckResult checkNoWarning(const Run& run);
CheckResult checkLoaderBlamed(const Run& run);
CheckResult checkLoaderNotBlamed(const Run& run);

// For runs made with the collector and a final profiler window.
CheckResult checkKernelsInSteps(const Run& run);
CheckResult checkGraphs(const Run& run);
CheckResult checkNvmlAgainstKernels(const Run& run);
CheckResult checkHandover(const Run& run);
CheckResult checkAgainstProfiler(const Run& run);
CheckResult checkOverhead(const std::vector<Run>& bare, const std::vector<Run>& collected);

CheckResult checkFinetune(std::string name, const Run& run, const FinetuneSpec& spec);
/// For two runs made with the collector.
CheckResult checkAgainstTrainer(const Run& libtorch, const Run& trainer);

} // namespace stepscope
