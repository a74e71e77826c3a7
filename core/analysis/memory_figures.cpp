#include "core/analysis/memory_figures.h"
#include "core/analysis/sampled_load.h"
#include "core/analysis/speed/expected_speed.h"
#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/run/steps.h"

#include <cmath>
#include <functional>

namespace stepscope {
namespace {

template <typename Sample>
const Sample* sampleNearest(const std::vector<Sample>& samples, Nanos time,
                            const std::function<bool(const Sample&)>& counts) {
    const auto nearest = std::ranges::min_element(samples, {}, [&](const Sample& each) {
        return counts(each) ? std::abs(static_cast<double>(each.time) - static_cast<double>(time)) : HUGE_VAL;
    });
    return nearest != samples.end() && counts(*nearest) ? &*nearest : nullptr;
}

void addGpuRoom(MemoryFigures& figures, const Run& run, const Step& step) {
    const auto stated = run.factNumber({FactKey::DeviceOfRank, std::to_string(step.rank)});
    const Device* device = stated >= 0 && stated < run.devices.size()
                               ? &run.devices[static_cast<std::size_t>(stated.value_or(0))]
                               : run.mainDevice();
    if (device == nullptr || !device->memoryBytes) {
        return;
    }
    figures.capacity = static_cast<double>(*device->memoryBytes);
    if (const auto fraction = run.factNumber(FactKey::MemoryFraction)) {
        figures.allowed = *fraction * *figures.capacity;
    }
    const auto* sample = sampleNearest<GpuSample>(run.gpuSamples, step.end(), [&](const GpuSample& each) {
        return each.device == device - run.devices.data() &&
               static_cast<double>(each.memoryBytes.value_or(0)) >= figures.reserved;
    });
    if (sample != nullptr && figures.reserved) {
        figures.outside = static_cast<double>(sample->memoryBytes.value_or(0)) - *figures.reserved;
    }
}

/// The C allocator keeps some of what tensors free, so the least that they hold is set against what is in
/// use.
void addHostRoom(MemoryFigures& figures, const Run& run, const Step& step) {
    const auto* sample = sampleNearest<CpuSample>(run.cpuSamples, step.end(), [](const CpuSample& each) {
        return each.availableMemoryBytes.has_value();
    });
    if (const auto total = run.factNumber(FactKey::MemoryBytes); total && sample != nullptr) {
        const double ranks = std::max(1.0, run.factNumber(FactKey::LocalRanks).value_or(1));
        const double resting = std::ranges::min(run.memory.curve, {}, [](const MemoryPoint& point) {
                                   return point.bytes.sum();
                               }).bytes.sum();
        figures.capacity = *total / ranks;
        figures.outside = std::max(
            0.0, (*total - static_cast<double>(sample->availableMemoryBytes.value_or(0))) / ranks - resting);
    }
}

void addDemands(MemoryFigures& figures, const Run& run, const Step& profiled) {
    const std::span<const Step> steps = firstRankSteps(run);
    const double longest = largestInput(std::ranges::max(steps, {}, largestInput));
    const double growth = figures.toLongestInput =
        largestInput(profiled) > 0 ? longest / largestInput(profiled) : 1;
    for (const MemoryDemand& demand : run.memory.demands) {
        figures.demands.push_back({demand.fixed, demand.linear * growth, demand.quadratic * growth * growth});
    }
    // The free space may be split so that the largest tensor finds no room in it.
    double scaling = 1;
    for (const MemoryDemand& demand : run.memory.demands) {
        scaling = std::max(scaling, demand.linear + demand.quadratic);
    }
    figures.margin = std::clamp(run.factNumber(FactKey::LargestActivationBytes).value_or(0) / scaling,
                                figures.margin, 0.09);
    // Where evaluation set the run's peak, its batch is taken to grow with the training's.
    const bool evaluates = std::ranges::any_of(
        steps, [](const Step& step) { return step.host[Phase::Eval] + step.host[Phase::Generate] > 0; });
    const auto highest =
        static_cast<double>(std::ranges::max(steps, {}, &Step::memoryBytes).memoryBytes.value_or(0));
    if (evaluates && run.deviceKind() == DeviceKind::Cuda && highest > 1.01 * figures.peakAt(1, 1)) {
        const BytesByRole& last = run.memory.curve.back().bytes;
        const double resting = std::min(highest, last[MemoryRole::Parameters] + last[MemoryRole::Optimizer] +
                                                     last[MemoryRole::Other]);
        figures.demands.push_back({resting, highest - resting});
    }
}

std::optional<std::int64_t> largestBatchOf(const MemoryFigures& figures, const Run& run) {
    constexpr double beyondAnyBatch = 1e9;
    const double batch = run.observedNumber(SettingKey::BatchSize).value_or(0);
    const auto room = figures.roomIn(figures.capacity);
    double ratio = HUGE_VAL;
    for (const MemoryDemand& demand : figures.demands) {
        ratio = std::min(ratio,
                         (room.value_or(0) - demand.fixed) / std::max(demand.linear + demand.quadratic, 1.0));
    }
    // The run's own batch has shown that it fits, margin or not.
    const double least = run.factOn(FactKey::OutOfMemory) ? 0 : batch;
    return room && batch > 0 && ratio * batch < beyondAnyBatch
               ? std::optional(static_cast<std::int64_t>(std::max(ratio * batch, least)))
               : std::nullopt;
}

} // namespace

double largestInput(const Step& step) {
    double largest = 0;
    for (const std::string_view shape : splitAt(step.shape, ',')) {
        double elements = 1;
        for (const std::string_view size : splitAt(shape, 'x')) {
            elements *= static_cast<double>(parseInteger(size).value_or(0));
        }
        largest = std::max(largest, elements);
    }
    return largest;
}

double MemoryFigures::peakAt(double batch, double length) const {
    double peak = 0;
    for (const MemoryDemand& demand : demands) {
        peak = std::max(peak, demand.fixed + batch * length * (demand.linear + length * demand.quadratic));
    }
    return peak;
}

std::optional<double> MemoryFigures::roomIn(std::optional<double> deviceBytes) const {
    if (!deviceBytes) {
        return std::nullopt;
    }
    return (1 - margin) *
           std::min(*deviceBytes - outside.value_or(runtimeMemoryBytes), allowed.value_or(HUGE_VAL));
}

MemoryFigures memoryFigures(const Run& run) {
    MemoryFigures figures;
    if (run.memory.atPeak.empty() || run.memory.curve.empty()) {
        return figures;
    }
    BytesByRole& atPeak = figures.atPeak.emplace();
    double named = 0;
    for (const MemoryHolder& holder : run.memory.atPeak) {
        atPeak[holder.role] += holder.bytes;
        named += holder.role != MemoryRole::Other || !holder.module.empty() || !holder.line.file.empty()
                     ? holder.bytes
                     : 0;
    }
    figures.namedShare = named / std::max(atPeak.sum(), 1.0);
    figures.reserved = run.factNumber(FactKey::ReservedBytes);

    const std::span<const Step> steps = firstRankSteps(run);
    const auto step =
        std::ranges::find(steps, run.factNumber(FactKey::MemoryStep).value_or(-1), &Step::index);
    if (step != steps.end()) {
        (run.deviceKind() == DeviceKind::Cpu ? addHostRoom : addGpuRoom)(figures, run, *step);
        addDemands(figures, run, *step);
        figures.largestBatch = largestBatchOf(figures, run);
    }
    return figures;
}

} // namespace stepscope
