#pragma once

#include "core/run/run.h"

#include <filesystem>

namespace stepscope {

/// What this installation can do on this machine. Texts are empty where a part is absent.
struct DoctorReport {
    std::filesystem::path python;
    std::string pythonVersion;
    std::string torchVersion;
    std::string torchCudaVersion;
    bool torchSeesGpu = false;
    std::string worker;
    std::string desktop;
    std::filesystem::path library;
    std::string cpuName;
    double usableCores = 0;
    std::string cpuFastPrecisions;
    std::optional<std::int64_t> memoryBytes;
    std::string driverVersion;
    std::vector<Device> gpus;
    std::vector<std::string> problems; ///< Each with its remedy. A missing GPU or desktop app is not one.
};

/// Takes a few seconds, because it imports PyTorch.
DoctorReport diagnoseInstallation();

} // namespace stepscope
