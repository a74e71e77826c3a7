#include "core/analysis/findings/memory_headroom.h"

#include "core/analysis/findings/sample_levels.h"
#include "core/analysis/sampled_load.h"

namespace stepscope::findings {
namespace {

/// Rounding and fragmentation make an allocator reserve more than its tensors take.
constexpr double reserveFactor = 1.1;
constexpr double usableMemoryShare = 0.95;

MemoryRoom roomOnHost(const Run& run, double peak) {
    // Ranks share the machine, and each would grow.
    const double ranks = std::max(1.0, run.factNumber(FactKey::LocalRanks).value_or(1));
    return {run.factNumber(FactKey::MemoryBytes).value_or(0) / ranks, peak,
            std::max(peak, sampledHostMemory(run).value_or(0) / ranks)};
}

MemoryRoom roomOnTightestGpu(const Run& run, double peak) {
    std::vector<MemoryRoom> rooms;
    const auto inUse = sampledMemory(run);
    for (std::size_t id = 0; id < run.devices.size(); ++id) {
        const Device& device = run.devices[id];
        if (device.used && device.kind != "cpu" && device.memoryBytes) {
            rooms.push_back({static_cast<double>(*device.memoryBytes), peak,
                             std::max(reserveFactor * peak + runtimeMemoryBytes, inUse[id].value_or(0))});
        }
    }
    return rooms.empty() ? MemoryRoom() : std::ranges::min(rooms, {}, &MemoryRoom::spare);
}

} // namespace

double MemoryRoom::spare() const {
    return std::max(0.0, usableMemoryShare * capacity - taken) / reserveFactor;
}

std::optional<MemoryRoom> memoryRoom(const Evidence& evidence) {
    if (!evidence.summary.peakMemoryBytes || (!evidence.onCpu && !evidence.onGpu)) {
        return std::nullopt;
    }
    const auto peak = static_cast<double>(*evidence.summary.peakMemoryBytes);
    if (const MemoryFigures& memory = evidence.summary.memory;
        evidence.onGpu && memory.outside && memory.capacity && evidence.summary.ranks.size() == 1) {
        const double longest = std::max(peak, memory.peakAt(1, 1));
        return MemoryRoom{std::min(*memory.capacity, memory.allowed.value_or(HUGE_VAL) + *memory.outside),
                          longest, longest + *memory.outside};
    }
    const MemoryRoom room =
        evidence.onCpu ? roomOnHost(evidence.run, peak) : roomOnTightestGpu(evidence.run, peak);
    return room.capacity > 0 ? std::optional(room) : std::nullopt;
}

std::vector<std::optional<double>> sampledMemory(const Run& run) {
    constexpr Span always{std::numeric_limits<Nanos>::min(), std::numeric_limits<Nanos>::max()};
    std::vector<std::optional<double>> peaks;
    std::ranges::transform(sampledValuesByDevice(run, always, &GpuSample::memoryBytes),
                           std::back_inserter(peaks), sustainedPeak);
    return peaks;
}

std::optional<double> sampledHostMemory(const Run& run) {
    const auto capacity = run.factNumber(FactKey::MemoryBytes);
    std::vector<double> used;
    for (const CpuSample* sample : samplesIn(run.cpuSamples, activeStretch(run))) {
        if (capacity && sample->availableMemoryBytes) {
            used.push_back(*capacity - static_cast<double>(*sample->availableMemoryBytes));
        }
    }
    return sustainedPeak(used);
}

double float32StateBytes(const Run& run) {
    const double parameters = run.observedNumber(SettingKey::Parameters).value_or(0);
    const std::string optimizer = lowercase(run.observedText(SettingKey::Optimizer));
    const double moments = optimizer == "adam" || optimizer == "adamw" ? 2 : 0;
    return 4 * (parameters +
                (1 + moments) * run.observedNumber(SettingKey::TrainableParameters).value_or(parameters));
}

std::optional<bool> twiceTheBatchFits(const Evidence& evidence) {
    if (const auto largest = evidence.summary.memory.largestBatch) {
        return static_cast<double>(*largest) >=
               2 * evidence.run.observedNumber(SettingKey::BatchSize).value_or(0);
    }
    const auto room = memoryRoom(evidence);
    if (!room) {
        return std::nullopt;
    }
    // Only activations double. The rest of the peak is at least sharded 16-bit weights and gradients (4 bytes
    // a parameter), and at most mixed-precision Adam with its temporaries (24 bytes).
    const Run& run = evidence.run;
    const double shards = std::max(1.0, run.observedNumber(SettingKey::WorldSize).value_or(1) *
                                            run.observedNumber(SettingKey::DevicesUsed).value_or(1));
    const double minState = 4 * run.observedNumber(SettingKey::TrainableParameters).value_or(0) / shards;
    if (std::max(0.0, room->peak - minState) <= room->spare()) {
        return true;
    }
    const auto parameters = run.observedNumber(SettingKey::Parameters);
    if (parameters && 2 * room->peak - 24 * *parameters > room->capacity) {
        return false;
    }
    return std::nullopt;
}

} // namespace stepscope::findings
