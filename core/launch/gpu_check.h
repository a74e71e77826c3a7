#pragma once

#include "core/launch/diagnosis.h"
#include "core/launch/gpu_verdicts.h"

#include <functional>

namespace stepscope {

struct GpuCheckPlan {
    std::filesystem::path folder; ///< Takes the runs, which are the evidence.
    std::string device = "cuda";
    int width = 2048; ///< Of the workload's layers: about 10 ms a step on an H100, and 100 ms on a T4.
    int steps = 360;
};

/// Why the check cannot run here; empty where it can.
std::string gpuCheckObstacle(const Diagnosis& diagnosis);

/// Records known workloads and reports each result as it comes. Throws Error if it is cancelled or a
/// workload fails.
void runGpuCheck(const GpuCheckPlan& plan, const std::function<void(const CheckResult&)>& report);

} // namespace stepscope
