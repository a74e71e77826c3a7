#pragma once

#include "core/analysis/summary.h"

namespace stepscope {

/// The time of the headline steps. Without steps, from the first to the last time that a GPU worked, since
/// logs begin and end idle.
Span activeStretch(const Run& run);

/// The samples that describe time within the stretch.
template <typename Sample>
std::vector<const Sample*> samplesIn(const std::vector<Sample>& samples, Span stretch) {
    std::vector<const Sample*> inside;
    for (const Sample& sample : samples) {
        if (sample.time >= stretch.start && sample.time <= stretch.end) {
            inside.push_back(&sample);
        }
    }
    return inside;
}

/// One field of the samples within the stretch, without those that lack it, for each of the run's devices.
template <typename Number>
std::vector<std::vector<double>> sampledValuesByDevice(const Run& run, Span stretch,
                                                       std::optional<Number> GpuSample::*field) {
    std::vector<std::vector<double>> values(run.devices.size());
    for (const GpuSample& sample : run.gpuSamples) {
        if (const auto& value = sample.*field;
            value && sample.time >= stretch.start && sample.time <= stretch.end) {
            values[static_cast<std::size_t>(sample.device)].push_back(static_cast<double>(*value));
        }
    }
    return values;
}

/// Seconds from a rank's first GPU work to its last. Ranks start and stop their profilers at different times.
double capturedSpan(const Run& run, int rank);

/// The busy share of a rank's headline steps; empty for an imported trace. It does not use the captured span,
/// which includes the profiler's overhead and steps that lost records.
std::optional<double> recordedBusyShare(const Run& run, std::span<const Step> steps);

/// Whether the GPU trained. If a CUDA run does not say which GPUs it used, all of them count.
bool isTrainingGpu(const Run& run, int device);

/// "GPU 3", or "TPU 0".
std::string deviceLabel(const Run& run, std::size_t device);

/// Fills in the figures that rest on samples, and those for each device.
void addSampledLoad(Summary& summary, const Run& run);

} // namespace stepscope
