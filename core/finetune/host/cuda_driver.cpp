#include "core/finetune/host/cuda_driver.h"

#include "core/run/error.h"

#include <array>
#include <cstdlib>
#include <dlfcn.h>

namespace stepscope::finetune {
namespace {

constexpr int noDeviceError = 100;           // CUDA_ERROR_NO_DEVICE
constexpr int majorCapabilityAttribute = 75; // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR

using Uuid = std::array<unsigned char, 16>;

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

std::string uuidText(const Uuid& uuid) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text = "GPU";
    for (std::size_t index = 0; index < uuid.size(); ++index) {
        if (index == 0 || (index >= 4 && index <= 10 && index % 2 == 0)) {
            text += '-';
        }
        text += {digits[uuid[index] >> 4], digits[uuid[index] & 0xF]};
    }
    return text;
}

CudaGpu describeGpu(void* library, int ordinal) {
    int device = 0;
    std::array<char, 256> name{};
    Uuid uuid{};
    std::size_t memory = 0;
    int generation = 0;
    callDriver(library, "cuDeviceGet", &device, ordinal);
    callDriver(library, "cuDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device);
    // The first version names the whole card, as NVML's samples do; the second would name a MIG slice.
    callDriver(library, "cuDeviceGetUuid", uuid.data(), device);
    callDriver(library, "cuDeviceTotalMem_v2", &memory, device);
    callDriver(library, "cuDeviceGetAttribute", &generation, majorCapabilityAttribute, device);
    return {name.data(), uuidText(uuid), static_cast<std::int64_t>(memory), generation};
}

} // namespace

CudaDriver queryCudaDriver() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == nullptr) {
        return {.whyNoGpu = "this machine has no NVIDIA driver (libcuda.so.1 was not found)"};
    }
    CudaDriver driver{.installed = true};
    try {
        int count = 0;
        callDriver(library, "cuInit", 0U);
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
