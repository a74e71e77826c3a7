#include "core/analysis/findings/memory_headroom.h"
#include "core/analysis/findings/sample_levels.h"
#include "core/analysis/sampled_load.h"

#include <algorithm>
#include <cmath>

namespace stepscope::findings {
namespace {

/// NVML lists every GPU of the machine, whatever CUDA_VISIBLE_DEVICES says.
std::vector<int> visibleGpus(const Run& run) {
    const std::string chosen = lowercase(run.factText(FactKey::VisibleGpus));
    std::vector<int> gpus;
    int position = 0;
    for (int id = 0; id < std::ssize(run.devices); ++id) {
        const Device& device = run.devices[static_cast<std::size_t>(id)];
        if (device.kind == "cpu") {
            continue;
        }
        const auto namesIt = [&, number = std::to_string(position++)](std::string_view word) {
            return trimmed(word) == number ||
                   (contains(word, "-") && lowercase(device.uuid).starts_with(trimmed(word)));
        };
        if (chosen.empty() || device.used || std::ranges::any_of(splitAt(chosen, ','), namesIt)) {
            gpus.push_back(id);
        }
    }
    return gpus;
}

/// For each device; empty where its size is not known.
std::vector<std::optional<double>> freeMemoryByDevice(const Run& run) {
    std::vector<std::optional<double>> bytes = sampledMemory(run);
    for (std::size_t id = 0; id < bytes.size(); ++id) {
        const auto capacity = run.devices[id].memoryBytes;
        bytes[id] =
            capacity ? std::optional(static_cast<double>(*capacity) - bytes[id].value_or(0)) : std::nullopt;
    }
    return bytes;
}

/// A GPU that another job keeps busy, or that lacks the memory for another rank, is not available.
bool isTaken(const Evidence& evidence, const std::vector<double>& percents,
             std::optional<double> freeMemory) {
    const auto needed =
        static_cast<double>(evidence.onGpu ? evidence.summary.peakMemoryBytes.value_or(0) : 0);
    return sustainedMean(percents) > 10 || freeMemory.value_or(needed) < needed;
}

/// Resident memory includes libraries and data, so by itself it cannot prove that the model would not fit.
void allowForGpuMemory(Finding& finding, const Evidence& evidence, double freeMemory) {
    const double state = float32StateBytes(evidence.run);
    auto resident = evidence.summary.peakMemoryBytes.value_or(0);
    for (const CpuSample& sample : evidence.run.cpuSamples) {
        resident = std::max(resident, sample.memoryBytes.value_or(0));
    }
    if (state > freeMemory && (resident == 0 || static_cast<double>(resident) > freeMemory)) {
        finding.severity = Severity::Hint;
        finding.fix = {.advice = fmt::format(
                           "The model does not fit the GPU as it is: in float32 its weights, gradients and "
                           "optimizer take {}, and {} is free. It needs LoRA, sharding or a larger GPU.",
                           formatBytes(state), formatBytes(freeMemory))};
    } else if (static_cast<double>(resident) > 0.8 * freeMemory) {
        finding.fix.advice =
            fmt::format("Start with a smaller batch and more accumulation: the run took {} of memory, "
                        "and the GPU has {} free.",
                        formatBytes(static_cast<double>(resident)), formatBytes(freeMemory));
    }
}

Finding trainsOnCpu(const Evidence& evidence, std::int64_t free) {
    const bool chosen =
        evidence.run.setting(SettingKey::Device).requested == Value(std::string(keyOf(DeviceKind::Cpu)));
    const double compute = evidence.computeTime() + evidence.phases[Phase::Optimizer];
    return Finding{
        .severity = chosen ? Severity::Hint : severityOfShare(evidence.shareOf(0.8 * compute)),
        .summary = fmt::format("Training ran on the CPU while {} stood idle.", formatCount(free, "GPU")),
        .evidence =
            fmt::format("The model's parameters were on the CPU during steps, where the passes and the "
                        "optimizer take {} a step.",
                        formatDuration(compute)),
        .fix = {{{SettingKey::Device, std::string(keyOf(DeviceKind::Cuda))}}, Risk::Numerics},
        .edit = atMost(computeScaled(0)),
        .focus = {.view = Focus::View::Settings, .setting = std::string(keyOf(SettingKey::Device))}};
}

} // namespace

RuleResult idleAccelerator(const Evidence& evidence) {
    const Run& run = evidence.run;
    const auto listedDevices = static_cast<double>(evidence.summary.devices.size());
    const std::int64_t visible =
        std::llround(run.factNumber(FactKey::AcceleratorsVisible).value_or(listedDevices));
    std::vector<int> gpus = visibleGpus(run);
    // Where it is not known which GPUs are hidden, the taken ones are the likeliest.
    const std::int64_t hidden = std::max<std::int64_t>(0, std::ssize(gpus) - visible);
    const auto percents = sampledValuesByDevice(run, activeStretch(run), &GpuSample::utilisationPercent);
    const auto freeMemory = freeMemoryByDevice(run);
    const auto taken = static_cast<std::int64_t>(std::erase_if(gpus, [&](int gpu) {
        const auto id = static_cast<std::size_t>(gpu);
        return !run.devices[id].used && isTaken(evidence, percents[id], freeMemory[id]);
    }));
    const std::int64_t free = visible - std::max<std::int64_t>(0, taken - hidden);
    if (free <= 0) {
        return run.deviceKind() == DeviceKind::Unknown ? RuleResult(needsRecording("its devices"))
                                                       : NothingFound();
    }
    if (evidence.onCpu) {
        Finding finding = trainsOnCpu(evidence, free);
        std::optional<double> maxFree;
        for (const int gpu : gpus) {
            maxFree = std::max(maxFree, freeMemory[static_cast<std::size_t>(gpu)]);
        }
        if (maxFree) {
            allowForGpuMemory(finding, evidence, *maxFree);
        }
        return finding;
    }
    const double ranks = run.factNumber(FactKey::LocalRanks)
                             .value_or(run.observedNumber(SettingKey::WorldSize).value_or(run.info.ranks));
    const std::int64_t used =
        std::max<std::int64_t>(std::llround(ranks * run.observedNumber(SettingKey::DevicesUsed).value_or(1)),
                               std::ranges::count_if(run.devices, [](const Device& device) {
                                   return device.used && device.kind != "cpu";
                               }));
    if (used >= free) {
        return NothingFound();
    }
    const bool onTpu = run.deviceKind() == DeviceKind::Xla;
    // A trace lists the machine's GPUs without saying whether they were free.
    const bool knownIdle = run.info.kind == RunKind::Record || !run.gpuSamples.empty();
    const auto room = memoryRoom(evidence);
    // DDP keeps a float32 copy of the gradients in its buckets.
    const bool ddpBucketsFit =
        !room || ranks > 1 ||
        4 * run.observedNumber(SettingKey::TrainableParameters).value_or(0) <= room->spare();
    return Finding{
        .severity = knownIdle && run.info.kind != RunKind::Finetune ? Severity::Warning : Severity::Hint,
        .summary = fmt::format("Only {} of {} {} in use.", used,
                               formatCount(visible, onTpu ? "TPU core" : "GPU"), used == 1 ? "is" : "are"),
        .evidence = fmt::format("The run could see {} and training ran on {}.{} The saving is for the same "
                                "work, split among them.",
                                visible, used, knownIdle ? "" : " Other jobs may have used the rest."),
        .fix = {{{SettingKey::WorldSize, free}}, Risk::Numerics},
        .caution =
            std::string("More devices make a larger global batch unless each one's batch shrinks.") +
            (ddpBucketsFit ? ""
                           : " Memory is too full for the copy of the gradients that DistributedDataParallel "
                             "keeps: shrink the batch, or set gradient_as_bucket_view=True."),
        .edit = editOf(std::vector<Change>{{SettingKey::WorldSize, free}}),
        .focus = {.view = Focus::View::Settings, .setting = std::string(keyOf(SettingKey::WorldSize))}};
}

} // namespace stepscope::findings
