#pragma once

#include "core/jobs/doctor.h"
#include "core/jobs/gpu_verdicts.h"

#include <functional>

namespace stepscope {

struct GpuCheckPlan {
    std::filesystem::path folder;   ///< Where the runs are saved as evidence.
    std::filesystem::path journals; ///< Unless empty, where each run's journals are saved as a zip file.
    std::vector<std::string> parts; ///< Of gpuCheckParts(); empty for all.
};

std::vector<std::string> gpuCheckParts();

/// Why the check cannot run here; empty where it can.
std::string gpuCheckObstacle(const DoctorReport& diagnosis);

/// Records known workloads and reports each result as it comes. Throws Error if it is cancelled.
void runGpuCheck(const GpuCheckPlan& plan, const std::function<void(const CheckResult&)>& report);

} // namespace stepscope
