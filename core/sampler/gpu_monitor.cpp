#include "core/sampler/gpu_monitor.h"

#include "core/base/statistics.h"

#include <array>
#include <dlfcn.h>
#include <unistd.h>

namespace stepscope {
namespace {

// NVML's interface, declared here so that building needs no CUDA toolkit. The tests run it against a
// library that is compiled with the real header.
namespace nvml {

using Handle = void*;
enum Result { Success = 0, FunctionNotFound = 13, GpuLost = 15 };
enum Clock { SmClock = 1, MemoryClock = 2 };

struct Utilisation {
    unsigned gpu, memory;
};
struct Memory {
    unsigned long long total, free, used;
};
/// Unlike the first version, it leaves the driver's own reserve out of `used`.
struct MemoryV2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};
constexpr unsigned memoryVersion2 = sizeof(MemoryV2) | 2U << 24U;
/// A process record's size in 32-bit words, of which the id is the first.
constexpr std::size_t processWords = 6;
constexpr std::size_t longProcessWords = 8;
struct ProcessUtilisation {
    unsigned id;
    unsigned long long time;
    unsigned compute, memory, encoder, decoder;
};

} // namespace nvml

/// In a container NVML gives the host's process ids, among which our own cannot be told from others.
std::optional<std::int64_t> countOtherProcesses(const std::vector<int>& processes, const std::set<int>& own) {
    std::int64_t others = 0;
    std::int64_t visible = 0;
    for (const int process : processes) {
        others += own.contains(process) ? 0 : 1;
        visible += access(("/proc/" + std::to_string(process)).c_str(), F_OK) == 0 ? 1 : 0;
    }
    return processes.empty() || visible > 0 ? std::optional(others) : std::nullopt;
}

} // namespace

struct GpuMonitor::State {
    void* library = nullptr;
    bool initialised = false;
    std::vector<Device> devices;
    std::vector<nvml::Handle> handles;
    std::map<int, unsigned long long> lastUtilisationTimes;
    std::string problem;

    template <typename... Arguments>
    int call(const char* name, Arguments... arguments) const {
        const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
        return function != nullptr ? function(arguments...) : nvml::FunctionNotFound;
    }

    /// For the functions whose last parameter receives the answer.
    template <typename Answer, typename... Arguments>
    std::optional<Answer> ask(const char* name, Arguments... arguments) const {
        Answer answer{};
        return call(name, arguments..., &answer) == nvml::Success ? std::optional(answer) : std::nullopt;
    }

    template <typename... Arguments>
    std::string askText(const char* name, Arguments... arguments) const {
        std::array<char, 256> text{};
        call(name, arguments..., text.data(), static_cast<unsigned>(text.size() - 1));
        return text.data();
    }

    [[nodiscard]] std::string explain(int result) const {
        const auto function = reinterpret_cast<const char* (*)(int)>(dlsym(library, "nvmlErrorString"));
        return function != nullptr ? function(result) : "error " + std::to_string(result);
    }

    std::optional<nvml::Memory> memory(nvml::Handle handle) const {
        nvml::MemoryV2 newer{.version = nvml::memoryVersion2};
        if (call("nvmlDeviceGetMemoryInfo_v2", handle, &newer) == nvml::Success) {
            return nvml::Memory{newer.total, newer.free, newer.used};
        }
        return ask<nvml::Memory>("nvmlDeviceGetMemoryInfo", handle);
    }

    std::optional<std::vector<int>> processes(nvml::Handle handle) const {
        unsigned count = 256;
        std::vector<int> words(count * nvml::longProcessWords);
        if (call("nvmlDeviceGetComputeRunningProcesses_v3", handle, &count, words.data()) != nvml::Success) {
            return std::nullopt;
        }
        // Drivers 535.43 to 535.86 write longer records, with zeros where the second id would be.
        const std::size_t stride =
            words[nvml::processWords] != 0 ? nvml::processWords : nvml::longProcessWords;
        std::vector<int> ids;
        for (std::size_t word = 0; word < std::min(count * stride, words.size()); word += stride) {
            ids.push_back(words[word]);
        }
        return ids;
    }

    std::vector<nvml::Handle> instancesOf(nvml::Handle gpu) const {
        std::vector<nvml::Handle> instances;
        const unsigned slots = ask<unsigned>("nvmlDeviceGetMaxMigDeviceCount", gpu).value_or(0);
        for (unsigned slot = 0; slot < slots; ++slot) {
            if (const auto instance = ask<nvml::Handle>("nvmlDeviceGetMigDeviceHandleByIndex", gpu, slot)) {
                instances.push_back(*instance);
            }
        }
        return instances.empty() ? std::vector{gpu} : instances;
    }

    void addDevice(nvml::Handle handle) {
        Device device{.kind = "cuda",
                      .name = askText("nvmlDeviceGetName", handle),
                      .uuid = askText("nvmlDeviceGetUUID", handle)};
        if (const auto bytes = memory(handle)) {
            device.memoryBytes = bytes->total;
        }
        devices.push_back(std::move(device));
        handles.push_back(handle);
    }

    void findDevices() {
        const unsigned count = ask<unsigned>("nvmlDeviceGetCount_v2").value_or(0);
        for (unsigned index = 0; index < count; ++index) {
            nvml::Handle gpu = nullptr;
            if (const int result = call("nvmlDeviceGetHandleByIndex_v2", index, &gpu);
                result != nvml::Success) {
                problem = "NVML cannot read GPU " + std::to_string(index) + ": " + explain(result) + ".";
                continue;
            }
            for (nvml::Handle handle : instancesOf(gpu)) {
                addDevice(handle);
            }
        }
    }
};

GpuMonitor::GpuMonitor(const std::string& library) : state_(std::make_unique<State>()) {
    // Never unloaded: the driver's library may leave threads behind.
    state_->library = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (state_->library == nullptr) {
        return;
    }
    if (const int result = state_->call("nvmlInit_v2"); result != nvml::Success) {
        state_->problem =
            "NVIDIA's driver is installed, but NVML does not start: " + state_->explain(result) + ".";
        return;
    }
    state_->initialised = true;
    state_->findDevices();
}

GpuMonitor::~GpuMonitor() {
    if (state_->initialised) {
        state_->call("nvmlShutdown");
    }
}

const std::vector<Device>& GpuMonitor::devices() const {
    return state_->devices;
}

std::string GpuMonitor::driverVersion() const {
    return state_->initialised ? state_->askText("nvmlSystemGetDriverVersion") : "";
}

const std::string& GpuMonitor::problem() const {
    return state_->problem;
}

GpuSample GpuMonitor::read(int device, const std::set<int>& ownProcesses) {
    const State& nvml = *state_;
    nvml::Handle handle = nvml.handles.at(static_cast<std::size_t>(device));
    GpuSample sample{.device = device};
    nvml::Utilisation utilisation{};
    const int result = nvml.call("nvmlDeviceGetUtilizationRates", handle, &utilisation);
    if (result == nvml::GpuLost) {
        state_->problem =
            "NVML lost " + nvml.devices[static_cast<std::size_t>(device)].name + " during the run.";
        return sample;
    }
    if (result == nvml::Success) {
        sample.utilisationPercent = utilisation.gpu;
    }
    if (const auto memory = nvml.memory(handle)) {
        sample.memoryBytes = memory->used;
    }
    if (const auto milliwatts = nvml.ask<unsigned>("nvmlDeviceGetPowerUsage", handle)) {
        sample.powerWatts = *milliwatts / 1000.0;
    }
    sample.smClockMhz = nvml.ask<unsigned>("nvmlDeviceGetClockInfo", handle, nvml::SmClock);
    sample.memoryClockMhz = nvml.ask<unsigned>("nvmlDeviceGetClockInfo", handle, nvml::MemoryClock);
    sample.throttleReasons = nvml.ask<unsigned long long>("nvmlDeviceGetCurrentClocksEventReasons", handle);
    if (!sample.throttleReasons) {
        sample.throttleReasons =
            nvml.ask<unsigned long long>("nvmlDeviceGetCurrentClocksThrottleReasons", handle);
    }
    if (const auto processes = nvml.processes(handle)) {
        sample.otherProcesses = countOtherProcesses(*processes, ownProcesses);
    }
    return sample;
}

std::optional<double> GpuMonitor::readOthersUtilisation(int device, const std::set<int>& ownProcesses) {
    unsigned count = 1024;
    std::vector<nvml::ProcessUtilisation> samples(count);
    unsigned long long& lastSeen = state_->lastUtilisationTimes[device];
    if (state_->call("nvmlDeviceGetProcessUtilization", state_->handles.at(static_cast<std::size_t>(device)),
                     samples.data(), &count, lastSeen) != nvml::Success) {
        return std::nullopt;
    }
    samples.resize(std::min<std::size_t>(count, samples.size()));
    std::map<int, std::vector<double>> others;
    bool computed = false;
    for (const nvml::ProcessUtilisation& sample : samples) {
        lastSeen = std::max(lastSeen, sample.time);
        if (sample.id == 0 || sample.compute == 0 || sample.compute > 100) {
            continue;
        }
        if (ownProcesses.contains(static_cast<int>(sample.id))) {
            computed = true;
        } else {
            others[static_cast<int>(sample.id)].push_back(sample.compute);
        }
    }
    double total = 0;
    for (const auto& [id, percents] : others) {
        total += meanOf(percents);
    }
    return computed ? std::optional(std::min(total, 100.0)) : std::nullopt;
}

} // namespace stepscope
