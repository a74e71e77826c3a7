#include "core/report/metrics.h"

#include "core/base/units.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace stepscope {
namespace {

template <typename Number>
std::optional<std::string> formatIfMeasured(const std::optional<Number>& value,
                                            std::string (*format)(double)) {
    return value ? std::optional(format(static_cast<double>(*value))) : std::nullopt;
}

Metric gpuBusyMetric(const Summary& summary, bool headline) {
    if (summary.gpu) {
        return {
            "GPU busy", formatPercent(summary.gpu->busyShare),
            "The share of a step in which a kernel or a copy runs; in a trace, of the time from the first "
            "kernel to the last. Higher is better.",
            "", headline};
    }
    return {"GPU busy", formatIfMeasured(summary.sampledGpuShare, formatPercent),
            "The share of time in which a kernel ran, as NVML sampled it during steps. Higher is better.",
            "The run has neither GPU kernels nor NVML samples.", headline};
}

Metric memoryMetric(const Summary& summary) {
    if (!summary.peakMemoryBytes && summary.sampledPeakMemoryBytes) {
        return {"Memory", formatIfMeasured(summary.sampledPeakMemoryBytes, formatBytes),
                "The most memory in use on one GPU, by any process, as NVML sampled it.", "", true};
    }
    return {"Memory", formatIfMeasured(summary.peakMemoryBytes, formatBytes),
            "The most memory in use: the allocator's peak on a GPU, resident memory on a CPU.",
            "The recording does not hold memory use.", true};
}

} // namespace

std::vector<Metric> metricsOf(const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    const bool onCpu = !summary.gpu && analysis.run.deviceKind() == DeviceKind::Cpu;
    const auto& speed = analysis.expected.speed;
    const std::string noSteps = "No step was seen.";
    return {
        {"Step time", formatIfMeasured(summary.steps.mean, formatDuration),
         "Seconds per iteration (s/it): the mean wall time of one optimizer update. Lower is better.",
         noSteps, true},
        {"Samples/s", formatIfMeasured(summary.samplesPerSecond, formatNumber),
         summary.samplesAreDerived ? "Samples trained on a second, over all ranks, derived from the batch "
                                     "size. Unless accumulation "
                                     "was observed, a step is taken to be one batch. Higher is better."
                                   : "Samples trained on a second, over all ranks. Higher is better.",
         "The recording does not hold the batch size.", true},
        {"Tokens/s", formatIfMeasured(summary.tokensPerSecond, formatNumber),
         "Real tokens trained on a second, over all ranks; padding does not count. Higher is better.",
         "The recording does not hold token counts.", true},
        gpuBusyMetric(summary, !onCpu),
        {"CPU use", formatIfMeasured(summary.cpuShare, formatPercent),
         "The share of its usable cores that the run kept busy during steps.",
         "The run has no CPU samples during its steps.", onCpu},
        {"MFU", formatIfMeasured(speed ? speed->flopsUtilisation : std::nullopt, formatPercent),
         "Model FLOPs utilisation: the model's arithmetic a second, as a share of the device's peak at this "
         "precision. Recomputation counts, as in HFU. Higher is better.",
         analysis.expected.whyUnknown, true},
        memoryMetric(summary),
        {"Median step", formatIfMeasured(summary.steps.median, formatDuration),
         "Half of the steps were shorter. It hides stalls, which the mean shows.", noSteps},
        {"95th percentile step", formatIfMeasured(summary.steps.p95, formatDuration),
         "One step in twenty was longer.", noSteps},
        {"Start-up", formatIfMeasured(summary.startup, formatDuration),
         "The time from the start of the run until its first step began.",
         "The recording began after the start of the run."},
    };
}

std::string describeSetup(const Run& run) {
    std::vector<std::string> parts;
    const Device* device = run.mainDevice();
    parts.push_back(device != nullptr ? device->name : run.observedText(SettingKey::Device));
    parts.push_back(run.observedText(SettingKey::Precision));
    if (const std::string batch = run.observedText(SettingKey::BatchSize); !batch.empty()) {
        parts.push_back("batch " + batch);
    }
    if (run.info.ranks > 1) {
        parts.push_back(formatCount(run.info.ranks, "rank"));
    }
    std::erase(parts, "");
    return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describeSpeed(const Summary& summary) {
    if (!summary.steps.mean) {
        return notMeasured;
    }
    const auto rate = [](std::optional<double> value, const char* unit) {
        return value ? ", " + formatNumber(*value) + unit : "";
    };
    return fmt::format(
        "{} s/it{}{} ({})", formatNumber(*summary.steps.mean),
        rate(summary.samplesPerSecond, summary.samplesAreDerived ? " samples/s by batch size" : " samples/s"),
        rate(summary.tokensPerSecond, " tokens/s"), summary.steps.basis);
}

} // namespace stepscope
