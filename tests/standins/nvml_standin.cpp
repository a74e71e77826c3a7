// A stand-in for libnvidia-ml.so.1. It is compiled with NVIDIA's header, so signatures, layouts and constants
// are the real ones. $NVML_STANDIN picks a scenario at nvmlInit:
//   (unset)      two GPUs: the first idle, the second busy, power-capped, and used by us and process 1
//   old_driver   the same, without the newer memory and throttling functions
//   unsupported  as under WSL: no utilisation, power or process list
//   container    process ids come from another namespace
//   mig          the second GPU is split into two instances
//   forbidden    the first GPU may not be opened
//   lost         the second GPU falls off the bus after start-up
//   hang         reading utilisation never returns
//   mismatch     nvmlInit fails
#include <nvml.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
struct nvmlDevice_st {
    const char* name;
    const char* uuid;
    unsigned long long totalGib;
    unsigned long long usedGib;
    unsigned utilisation;
    bool isInstance;
};

namespace {

constexpr unsigned long long gib = 1ULL << 30U;
constexpr unsigned long long reservedBytes = gib / 2;

std::array<nvmlDevice_st, 4> devices{{
    {"Stand-in T4", "GPU-00000000-1111-2222-3333-444444444444", 16, 0, 0, false},
    {"Stand-in A100", "GPU-aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee", 40, 30, 87, false},
    {"Stand-in A100 MIG 3g.20gb", "MIG-aaaaaaaa-0000-0000-0000-000000000001", 20, 7, 0, true},
    {"Stand-in A100 MIG 3g.20gb", "MIG-aaaaaaaa-0000-0000-0000-000000000002", 20, 0, 0, true},
}};
bool initialised = false;

bool playing(const std::string& scenario) {
    const char* chosen = std::getenv("NVML_STANDIN");
    return chosen != nullptr && chosen == scenario;
}

bool isBusy(nvmlDevice_t device) {
    return device == &devices[1];
}

template <typename Answer>
nvmlReturn_t answer(Answer* place, Answer value, bool supported = true) {
    if (!initialised || !supported) {
        return initialised ? NVML_ERROR_NOT_SUPPORTED : NVML_ERROR_UNINITIALIZED;
    }
    *place = value;
    return NVML_SUCCESS;
}

nvmlReturn_t answerText(char* place, unsigned size, const char* text) {
    return std::snprintf(place, size, "%s", text) < static_cast<int>(size) ? NVML_SUCCESS
                                                                           : NVML_ERROR_INSUFFICIENT_SIZE;
}

} // namespace

nvmlReturn_t nvmlInit_v2() {
    initialised = !playing("mismatch");
    return initialised ? NVML_SUCCESS : NVML_ERROR_LIB_RM_VERSION_MISMATCH;
}

nvmlReturn_t nvmlShutdown() {
    initialised = false;
    return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
    return result == NVML_ERROR_LIB_RM_VERSION_MISMATCH ? "Driver/library version mismatch"
                                                        : "Insufficient Permissions";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
    return answerText(version, length, "580.00");
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
    return answer(count, 2U);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
    return index == 0 && playing("forbidden") ? NVML_ERROR_NO_PERMISSION : answer(device, &devices.at(index));
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
    return answer(count, isBusy(device) ? 7U : 0U);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t /*device*/, unsigned index,
                                                 nvmlDevice_t* instance) {
    return playing("mig") && (index == 0 || index == 4) ? answer(instance, &devices.at(2 + index / 4))
                                                        : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
    return answerText(name, length, device->name);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
    return answerText(uuid, length, device->uuid);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
    while (playing("hang")) {
        pause();
    }
    if (playing("lost") && isBusy(device)) {
        return NVML_ERROR_GPU_IS_LOST;
    }
    return answer(utilization, {.gpu = device->utilisation, .memory = 12},
                  !playing("unsupported") && !device->isInstance);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
    const unsigned long long used = device->usedGib * gib + reservedBytes;
    return answer(memory,
                  {.total = device->totalGib * gib, .free = device->totalGib * gib - used, .used = used});
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
    if (memory->version != nvmlMemory_v2) {
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    }
    return answer(memory,
                  {.version = nvmlMemory_v2,
                   .total = device->totalGib * gib,
                   .reserved = reservedBytes,
                   .free = (device->totalGib - device->usedGib) * gib - reservedBytes,
                   .used = device->usedGib * gib},
                  !playing("old_driver"));
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* power) {
    return answer(power, isBusy(device) ? 249'500U : 9'000U, !playing("unsupported") && !device->isInstance);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t /*device*/, nvmlClockType_t type, unsigned* clock) {
    return answer(clock, type == NVML_CLOCK_SM ? 1410U : 1215U,
                  type == NVML_CLOCK_SM || type == NVML_CLOCK_MEM);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* reasons) {
    return answer<unsigned long long>(
        reasons, isBusy(device) ? nvmlClocksEventReasonSwPowerCap : nvmlClocksEventReasonGpuIdle,
        playing("old_driver"));
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
    return answer<unsigned long long>(
        reasons, isBusy(device) ? nvmlClocksEventReasonSwPowerCap : nvmlClocksEventReasonGpuIdle,
        !playing("old_driver"));
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* processes) {
    constexpr unsigned beyondAnyProcessId = 5'000'000;
    if (isBusy(device) && *count < 2) {
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    if (isBusy(device)) {
        const unsigned offset = playing("container") ? beyondAnyProcessId : 0;
        processes[0] = {.pid = 1 + offset, .usedGpuMemory = gib};
        processes[1] = {.pid = static_cast<unsigned>(getpid()) + offset, .usedGpuMemory = gib};
    }
    return answer(count, isBusy(device) ? 2U : 0U, !playing("unsupported"));
}
// NOLINTEND(readability-identifier-naming)
