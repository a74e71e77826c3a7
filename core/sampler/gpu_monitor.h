#pragma once

#include "core/run/run.h"

#include <memory>
#include <set>

namespace stepscope {

/// NVIDIA's GPUs through NVML, which is loaded at run time. A GPU split by MIG appears as its instances.
class GpuMonitor {
public:
    /// Never throws: without a working driver there are no devices.
    explicit GpuMonitor(const std::string& library = "libnvidia-ml.so.1");
    ~GpuMonitor();
    GpuMonitor(const GpuMonitor&) = delete;
    GpuMonitor& operator=(const GpuMonitor&) = delete;

    /// In NVML's order, which need not be CUDA's: match them by UUID.
    [[nodiscard]] const std::vector<Device>& devices() const;
    [[nodiscard]] std::string driverVersion() const;
    /// Why an installed driver shows no GPU, or not all of them; else empty.
    [[nodiscard]] const std::string& problem() const;

    /// What the device does not report stays empty, and the time is left to the caller.
    GpuSample read(int device, const std::set<int>& ownProcesses);
    /// Other processes' utilisation since the last call, in percent. Empty where the driver does not tell
    /// processes apart, or ours did not compute.
    std::optional<double> readOthersUtilisation(int device, const std::set<int>& ownProcesses);

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace stepscope
