#pragma once

#include "core/run/platform.h"

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stepscope {

/// What a device can do, from the table or from a measurement.
struct DeviceRates {
    std::string name;
    std::vector<std::string> patterns; ///< A driver's name matches one if it has all of its words.
    DeviceKind kind = DeviceKind::Cuda;
    int cores = 1; ///< A process drives only one of a TPU chip's.
    std::optional<double> memoryBytes;
    std::optional<double> bytesPerSecond;
    std::map<std::string, double> flops; ///< Dense, by precision.
    std::set<std::string> unconfirmed;
    bool measured = false;
    std::string source;
};

/// $STEPSCOPE_DEVICES, else stepscope/devices.json in the user's configuration folder.
std::filesystem::path userDeviceFile();

/// The user's devices, then the built-in ones. Throws Error where the user's file is faulty.
std::vector<DeviceRates> deviceTable();

/// By its name in the table or from a driver.
std::optional<DeviceRates> findDevice(const std::string& name);

} // namespace stepscope
