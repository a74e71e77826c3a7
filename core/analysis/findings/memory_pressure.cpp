#include "core/analysis/findings/fix_wording.h"
#include "core/analysis/findings/memory_headroom.h"
#include "core/analysis/sampled_load.h"
#include "core/base/statistics.h"

namespace stepscope::findings {
namespace {

constexpr double nearlyFull = 0.95;

struct MemoryUse {
    double used = 0;
    double capacity = 0;
    bool includesCache = false; ///< PyTorch's allocator may keep all of a GPU's memory without needing it.

    std::vector<int> ranks; ///< Those whose memory is nearly full.

    [[nodiscard]] double share() const { return capacity > 0 ? used / capacity : 0; }

    /// Keeps the fuller of the two. Returns whether the other is nearly full.
    bool takeIfFuller(double otherUsed, double otherCapacity) {
        const double other = otherCapacity > 0 ? otherUsed / otherCapacity : -1;
        if (other > share() || (capacity <= 0 && other == 0)) {
            used = otherUsed;
            capacity = otherCapacity;
        }
        return other >= nearlyFull;
    }
};

const Device* deviceOfRank(const Run& run, int rank) {
    const double id = factOfRank(run, FactKey::DeviceOfRank, rank).value_or(-1);
    return id >= 0 && id < static_cast<double>(run.devices.size())
               ? &run.devices[static_cast<std::size_t>(id)]
               : run.mainDevice();
}

MemoryUse fullestGpu(const Evidence& evidence) {
    const Run& run = evidence.run;
    MemoryUse fullest;
    for (const int rank : ranksOf(run)) {
        const Device* device = deviceOfRank(run, rank);
        const auto peak =
            std::ranges::max_element(stepsOfRank(run, rank), {}, &Step::memoryBytes)->memoryBytes;
        if (evidence.onGpu && device != nullptr && device->memoryBytes && peak &&
            fullest.takeIfFuller(static_cast<double>(*peak), static_cast<double>(*device->memoryBytes))) {
            fullest.ranks.push_back(rank);
        }
    }
    const double ofTensors = fullest.share();
    const auto inUse = sampledMemory(run);
    std::vector<int> fullDevices;
    for (int id = 0; id < std::ssize(run.devices); ++id) {
        const auto capacity = run.devices[static_cast<std::size_t>(id)].memoryBytes;
        const auto used = isTrainingGpu(run, id) ? inUse[static_cast<std::size_t>(id)] : std::nullopt;
        if (used && fullest.takeIfFuller(*used, static_cast<double>(capacity.value_or(0)))) {
            fullDevices.push_back(id);
        }
    }
    fullest.includesCache = ofTensors <= 0.98 && fullest.share() > ofTensors;
    if (fullest.ranks.empty()) {
        fullest.ranks = ranksOnDevices(run, fullDevices);
    }
    return fullest;
}

MemoryUse fullestHost(const Run& run) {
    MemoryUse fullest;
    const auto onFirstHost = sampledHostMemory(run);
    const bool firstIsFull =
        onFirstHost && fullest.takeIfFuller(*onFirstHost, run.factNumber(FactKey::MemoryBytes).value_or(0));
    for (const int rank : ranksOf(run)) {
        const auto capacity = factOfRank(run, FactKey::MemoryBytes, rank);
        const auto used = factOfRank(run, FactKey::UsedMemoryBytes, rank);
        if (capacity ? used && fullest.takeIfFuller(*used, *capacity) : firstIsFull) {
            fullest.ranks.push_back(rank);
        }
    }
    return fullest;
}

/// Full memory costs nothing by itself. Spilling and retrying show as steps that are slower than the best.
double timeAboveBest(const StepList& steps) {
    std::vector<double> durations;
    for (const Step* step : steps) {
        const auto& phases = step->exposed();
        durations.push_back(toSeconds(step->duration - phases[Phase::Eval] - phases[Phase::Checkpoint] -
                                      phases[Phase::Compile]));
    }
    return std::max(0.0, meanOf(durations) - quantileOf(durations, 0.25));
}

Fix gpuMemoryFix(const Evidence& evidence) {
    const std::vector<Change> changes = halvedBatch(evidence.run);
    return {.changes = changes, .advice = changes.empty() ? howToFreeGpuMemory : ""};
}

Finding allocatorChurn(const Evidence& evidence, double idle) {
    return {.severity = severityOfShare(evidence.shareOf(idle)),
            .summary = fmt::format(
                "The GPU waits for {:.0f}% of each step while memory is freed and allocated again.",
                100 * evidence.shareOf(idle)),
            .evidence = fmt::format("It idles for {} of a {} step during the driver's Malloc and Free calls, "
                                    "which a steady step does not need.",
                                    formatDuration(idle), formatDuration(evidence.mean)),
            .fix = {.advice = "Remove torch.cuda.empty_cache() from the loop, and keep the caching allocator "
                              "on. If memory is nearly full, use a smaller batch or set "
                              "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."},
            .edit =
                [idle](Scenario& scenario) {
                    double work = 0;
                    for (const Phase phase : allOf<Phase>()) {
                        work += scenario.hostWorkIn(phase);
                    }
                    for (const Phase phase : allOf<Phase>()) {
                        scenario.scaleHostWork(phase, work > idle ? 1 - idle / work : 0);
                    }
                },
            .focus = {Focus::View::Utilisation}};
}

} // namespace

RuleResult memoryPressure(const Evidence& evidence) {
    const double churn = std::min(evidence.run.factNumber(FactKey::AllocatorIdleSecondsPerStep).value_or(0),
                                  evidence.gpuIdle().value_or(0));
    // Where the recorder saw the cache being emptied, that is housekeeping.
    if (evidence.shareOf(churn) >= warningShare &&
        evidence.run.factNumber(FactKey::EmptyCacheCalls).value_or(0) == 0) {
        return allocatorChurn(evidence, churn);
    }
    const MemoryUse gpu = fullestGpu(evidence);
    const MemoryUse host = fullestHost(evidence.run);
    if (gpu.capacity <= 0 && host.capacity <= 0) {
        return needsRecording("memory use against capacity");
    }
    const bool onDevice = gpu.share() >= host.share();
    const MemoryUse& use = onDevice ? gpu : host;
    if (use.share() < nearlyFull) {
        return NothingFound();
    }
    const double excess = timeAboveBest(evidence.steps);
    const bool harmful =
        use.share() > (use.includesCache ? 1 : 0.98) || evidence.shareOf(excess) >= 2 * warningShare;
    Finding finding{
        .severity = harmful && !evidence.steps.empty() ? Severity::Warning : Severity::Hint,
        .summary = fmt::format("{} memory is {}.", onDevice ? "GPU" : "The machine's",
                               use.share() > 1 ? "over-full, and spills into system memory" : "nearly full"),
        .evidence =
            fmt::format("Use peaked at {} of {}.{}", formatBytes(use.used), formatBytes(use.capacity),
                        evidence.shareOf(excess) < 0.001 ? ""
                                                         : " The mean step is " + formatDuration(excess) +
                                                               " longer than the quickest quarter's."),
        .fix = onDevice
                   ? gpuMemoryFix(evidence)
                   : Fix{.advice =
                             "Use fewer loader workers or a smaller batch, or map the data set from disk."},
        .edit = atMost(stepScaled(1 - evidence.shareOf(excess))),
        .focus = {Focus::View::Utilisation}};
    return onRanks(std::move(finding), use.ranks, evidence.run);
}

} // namespace stepscope::findings
