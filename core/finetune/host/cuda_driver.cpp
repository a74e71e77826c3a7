#include "core/finetune/host/cuda_driver.h"

#include "core/base/error.h"

#include <algorithm>
#include <cstdlib>
#include <dlfcn.h>

namespace stepscope::finetune {
namespace {

constexpr int noDeviceError = 100;           // CUDA_ERROR_NO_DEVICE
constexpr int majorCapabilityAttribute = 75; // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
constexpr int minorCapabilityAttribute = 76;

std::string noDeviceReason() {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return visible == nullptr
               ? "the driver finds no GPU"
               : "the driver finds no GPU with CUDA_VISIBLE_DEVICES='" + std::string(visible) + "'";
}

template <typename... Arguments>
void callDriver(void* library, const std::string& name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name.c_str()));
    if (function == nullptr) {
        throw Error("the driver is too old: it lacks " + name);
    }
    if (const int result = function(arguments...); result != 0) {
        throw Error(result == noDeviceError
                        ? noDeviceReason()
                        : "the driver's " + name + " failed with error " + std::to_string(result));
    }
}

std::string capabilityText(int capability) {
    return std::to_string(capability / 10) + '.' + std::to_string(capability % 10);
}

CudaGpu describeGpu(void* library, int ordinal) {
    int device = 0;
    std::array<char, 256> name{};
    Uuid own{};
    Uuid card{};
    std::size_t memory = 0;
    int major = 0;
    int minor = 0;
    callDriver(library, "cuDeviceGet", &device, ordinal);
    callDriver(library, "cuDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device);
    callDriver(library, "cuDeviceGetUuid_v2", own.data(), device);
    callDriver(library, "cuDeviceGetUuid", card.data(), device);
    callDriver(library, "cuDeviceTotalMem_v2", &memory, device);
    callDriver(library, "cuDeviceGetAttribute", &major, majorCapabilityAttribute, device);
    callDriver(library, "cuDeviceGetAttribute", &minor, minorCapabilityAttribute, device);
    return {name.data(), nvmlUuid(own, card), static_cast<std::int64_t>(memory), 10 * major + minor};
}

} // namespace

std::string nvmlUuid(const Uuid& own, const Uuid& card) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text = own == card ? "GPU" : "MIG";
    for (std::size_t index = 0; index < own.size(); ++index) {
        if (index == 0 || (index >= 4 && index <= 10 && index % 2 == 0)) {
            text += '-';
        }
        text += {digits[own[index] >> 4], digits[own[index] & 0xF]};
    }
    return text;
}

std::string whyDriverIsTooOld(const CudaDriver& driver, int builtForCuda) {
    // A driver runs every minor version of its own major one.
    if (driver.cudaVersion / 1000 >= builtForCuda / 1000) {
        return "";
    }
    return "the NVIDIA driver is too old: it runs CUDA up to " + std::to_string(driver.cudaVersion / 1000) +
           '.' + std::to_string(driver.cudaVersion % 1000 / 10) + ", and this PyTorch needs CUDA " +
           std::to_string(builtForCuda / 1000) +
           ". Update the driver, or build with STEPSCOPE_PYTHON naming a PyTorch that suits it";
}

std::string whyGpuIsTooOld(const CudaGpu& gpu, const std::string& buildFlags) {
    constexpr std::string_view flag = "arch=compute_";
    std::vector<int> built;
    for (std::size_t at = buildFlags.find(flag); at != std::string::npos;
         at = buildFlags.find(flag, at + 1)) {
        built.push_back(std::stoi(buildFlags.substr(at + flag.size())));
    }
    if (built.empty() || gpu.capability >= std::ranges::min(built)) {
        return "";
    }
    return "the " + gpu.name + " is too old: it has compute capability " + capabilityText(gpu.capability) +
           ", and this PyTorch needs " + capabilityText(std::ranges::min(built)) +
           " or more. Build with STEPSCOPE_PYTHON naming a PyTorch that suits it";
}

CudaDriver queryCudaDriver() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == nullptr) {
        return {.whyNoGpu = "this machine has no NVIDIA driver (libcuda.so.1 was not found)"};
    }
    CudaDriver driver{.installed = true};
    try {
        int count = 0;
        callDriver(library, "cuInit", 0U);
        callDriver(library, "cuDriverGetVersion", &driver.cudaVersion);
        callDriver(library, "cuDeviceGetCount", &count);
        for (int ordinal = 0; ordinal < count; ++ordinal) {
            driver.gpus.push_back(describeGpu(library, ordinal));
        }
        driver.whyNoGpu = count == 0 ? noDeviceReason() : "";
    } catch (const Error& error) {
        driver.gpus.clear();
        driver.whyNoGpu = error.what();
    }
    return driver;
}

} // namespace stepscope::finetune
