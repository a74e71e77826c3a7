#include "core/analysis/summary.h"

#include "core/analysis/idle_time.h"
#include "core/analysis/sampled_load.h"
#include "core/analysis/step_means.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/trace/kernel_names.h"

#include <fmt/format.h>

#include <set>

namespace stepscope {
namespace {

std::string describeBasis(const Run& run, std::span<const Step> steps, const StepList& headline) {
    if (headline.empty()) {
        return run.factNumber(FactKey::ReportedStepSeconds)
                   ? "as the log reports it, over " + formatCount(stepCountOf(run), "step")
                   : "no step was timed";
    }
    const StepRole used = headline.front()->role;
    EnumArray<StepRole, std::int64_t> counts;
    for (const Step& step : steps) {
        ++counts[step.role];
    }
    std::vector<std::string> leftOut;
    for (const StepRole role : allOf<StepRole>()) {
        if (counts[role] > 0 && role != used) {
            leftOut.push_back(formatCount(counts[role]) + " " + lowercase(labelOf(role)));
        }
    }
    const std::string kind = run.hasFact(FactKey::StepsInferredFrom)
                                 ? "inferred step"
                                 : (used == StepRole::Profiled ? "profiled step" : "step");
    if (leftOut.empty()) {
        return formatCount(std::ssize(steps), kind);
    }
    return fmt::format("{} of {}, without {}", formatCount(std::ssize(headline)),
                       formatCount(std::ssize(steps), kind), listed(leftOut));
}

StepFigures stepFigures(const Run& run, const StepList& headline) {
    const std::span<const Step> steps = firstRankSteps(run);
    StepFigures figures{.count = stepCountOf(run),
                        .mean = meanStepSeconds(run),
                        .basis = describeBasis(run, steps, headline)};
    for (const Step& step : steps) {
        figures.durations.push_back(toSeconds(step.duration));
    }
    for (const Step* step : headline) {
        figures.headline.push_back(toSeconds(step->duration));
    }
    if (!headline.empty()) {
        figures.median = medianOf(figures.headline);
        figures.p95 = quantileOf(figures.headline, 0.95);
    }
    return figures;
}

/// Ranks that were not recorded are taken to do as much as those that were.
std::optional<double> perStepOverRanks(const Run& run, const std::vector<StepList>& headlines,
                                       std::optional<std::int64_t> Step::*count) {
    std::vector<double> means;
    for (const StepList& headline : headlines) {
        if (const auto mean = meanOver(headline, count)) {
            means.push_back(*mean);
        }
    }
    const double ranks = std::max<double>(run.observedNumber(SettingKey::WorldSize).value_or(1),
                                          static_cast<double>(headlines.size()));
    return means.empty() ? std::nullopt : std::optional(meanOf(means) * ranks);
}

/// A trace counts no samples, but its shapes can show the batch. A log's batch says too little, since its
/// accumulation and devices are unknown.
std::optional<double> samplesFromBatch(const Run& run, const Summary& summary) {
    const auto batch = run.observedNumber(SettingKey::BatchSize);
    const auto times = [&](SettingKey key) { return run.observedNumber(key).value_or(1); };
    const bool hasPasses = summary.phases && (*summary.phases)[Phase::Forward] > 0;
    return batch > 0 && hasPasses
               ? std::optional(*batch * times(SettingKey::GradAccum) * times(SettingKey::DevicesUsed) *
                               std::max<double>(times(SettingKey::WorldSize), run.info.ranks))
               : std::nullopt;
}

void addThroughput(Summary& summary, const Run& run, const std::vector<StepList>& headlines) {
    summary.samplesPerStep = perStepOverRanks(run, headlines, &Step::samples);
    summary.tokensPerStep = perStepOverRanks(run, headlines, &Step::tokens);
    summary.paddedTokensPerStep = perStepOverRanks(run, headlines, &Step::paddedTokens);
    const double mean = summary.steps.mean.value_or(0);
    if (const auto reported = run.factNumber(FactKey::ReportedSamplesPerSecond); reported && mean > 0) {
        summary.samplesPerStep = *reported * mean;
    }
    if (!summary.samplesPerStep) {
        summary.samplesPerStep = samplesFromBatch(run, summary);
        summary.samplesAreDerived = summary.samplesPerStep.has_value();
    }
    if (summary.samplesPerStep && mean > 0) {
        summary.samplesPerSecond = *summary.samplesPerStep / mean;
    }
    if (summary.tokensPerStep && mean > 0) {
        summary.tokensPerSecond = *summary.tokensPerStep / mean;
    }
}

/// Raw sums for addKernels to divide: times are nanoseconds, and per-step fields total the steady steps.
struct KernelSums {
    std::vector<KernelRow> rows; ///< One for each of the run's kernels.
    std::size_t steadySteps = 0;
    std::set<int> ranks;
};

/// Totals are in order of step within a rank, and cover everything captured. Per-step figures leave out work
/// that no captured step launched.
KernelSums sumKernels(const Run& run, bool operators) {
    KernelSums sums{std::vector<KernelRow>(run.kernels.size())};
    const KernelTotal* previous = nullptr;
    bool steady = false;
    for (const KernelTotal& total : run.kernelTotals) {
        if (run.kernels[total.kernel].isOperator != operators) {
            continue;
        }
        if (previous == nullptr || previous->rank != total.rank || previous->step != total.step) {
            steady =
                total.step != noStep &&
                stepsOfRank(run, total.rank)[static_cast<std::size_t>(total.step)].role != StepRole::Warmup;
            sums.ranks.insert(total.rank);
            sums.steadySteps += steady ? 1 : 0;
        }
        previous = &total;
        KernelRow& row = sums.rows[total.kernel];
        row.count += std::clamp<std::int64_t>(total.count, 0, std::numeric_limits<std::int32_t>::max());
        row.time += static_cast<double>(total.time);
        row.callsPerStep += steady ? static_cast<double>(total.count) : 0;
        row.timePerStep += steady ? static_cast<double>(total.time) : 0;
    }
    return sums;
}

void addKernels(Summary& summary, const Run& run) {
    summary.kernelsAreOperators =
        !run.kernels.empty() && std::ranges::all_of(run.kernels, &Kernel::isOperator);
    auto [rows, steps, ranks] = sumKernels(run, summary.kernelsAreOperators);
    summary.capturedSteps = steps == 0 ? 0 : static_cast<int>(std::max<std::size_t>(steps / ranks.size(), 1));
    const auto divisor = static_cast<double>(steps == 0 ? ranks.size() : steps);
    for (std::size_t index = 0; index < rows.size(); ++index) {
        KernelRow& row = rows[index];
        if (row.count > 0) {
            row.kernel = run.kernels[index];
            // Older run files store what an older rule read from the name.
            if (row.kernel.tensorCores) {
                row.kernel.tensorCores = classifyKernel(row.kernel.name).tensorCores;
            }
            row.shortName = row.kernel.isOperator ? row.kernel.name : shortKernelName(row.kernel.name);
            row.callsPerStep = (steps == 0 ? static_cast<double>(row.count) : row.callsPerStep) / divisor;
            row.timePerStep = (steps == 0 ? row.time : row.timePerStep) / 1e9 / divisor;
            row.time /= 1e9;
            summary.categoryTimePerStep[row.kernel.category] += row.timePerStep;
            summary.kernels.push_back(std::move(row));
        }
    }
    std::ranges::sort(summary.kernels, [](const KernelRow& one, const KernelRow& other) {
        return one.time != other.time ? one.time > other.time : one.kernel.name < other.kernel.name;
    });
}

std::optional<GpuFigures> gpuFigures(const Run& run, const std::vector<KernelRow>& kernels) {
    if (run.gpuActivity.empty()) {
        return std::nullopt;
    }
    GpuFigures gpu;
    for (const KernelRow& row : kernels) {
        gpu.kernelCount += isCopy(row.kernel.category) ? 0 : row.count;
        gpu.kernelTime += isCopy(row.kernel.category) ? 0 : row.time;
    }
    double watched = 0;
    for (const GpuActivity& activity : run.gpuActivity) {
        gpu.busy += toSeconds(activity.busy);
        watched += capturedSpan(run, activity.rank);
    }
    gpu.span = toSeconds(std::ranges::max(run.gpuActivity, {}, &GpuActivity::last).last -
                         std::ranges::min(run.gpuActivity, {}, &GpuActivity::first).first);
    std::vector<double> shares;
    for (const int rank : ranksOf(run)) {
        if (const auto share = recordedBusyShare(run, stepsOfRank(run, rank))) {
            shares.push_back(*share);
        }
    }
    gpu.busyShare = !shares.empty() ? meanOf(shares) : (watched > 0 ? gpu.busy / watched : 0);
    const StepList captured = capturedSteps(run.steps);
    gpu.busyPerStep = meanGpuSeconds(captured, &StepGpu::busy);
    gpu.exposedCommunicationPerStep = meanGpuSeconds(captured, &StepGpu::exposedCommunication);
    gpu.idlePerStep = headlineIdleTime(run, firstRankSteps(run));
    if (!gpu.idlePerStep) {
        gpu.idlePerStep = meanIdleTimes(captured);
    }
    return gpu;
}

std::vector<RankFigures> rankFigures(const Run& run, const std::vector<StepList>& headlines,
                                     const Summary& summary) {
    std::vector<RankFigures> ranks;
    for (const int rank : ranksOf(run)) {
        const StepList& headline = headlines[ranks.size()];
        const PhaseSeconds phases =
            (ranks.empty() ? summary.phases : meanHostPhases(headline)).value_or(PhaseSeconds());
        const PhaseSeconds exposed =
            summary.onDeviceClock ? meanExposedPhases(headline).value_or(phases) : phases;
        const StepList captured = capturedSteps(stepsOfRank(run, rank));
        ranks.push_back({rank, phases.sum(), phases, exposed, meanGpuSeconds(captured, &StepGpu::busy),
                         meanGpuSeconds(captured, &StepGpu::exposedCommunication)});
    }
    return ranks;
}

/// The recorder watches for every phase. Another tool's file shows only those that something marked.
std::vector<Phase> unmeasuredPhases(const Run& run) {
    std::vector<Phase> unseen;
    for (const Phase phase : allOf<Phase>()) {
        const auto hasIt = [phase](const Step& step) { return step.host[phase] > 0; };
        if (run.info.kind == RunKind::Import && phase != Phase::Other &&
            std::ranges::none_of(run.steps, hasIt)) {
            unseen.push_back(phase);
        }
    }
    return unseen;
}

std::optional<std::int64_t> sampledPeakMemory(const Run& run) {
    std::optional<std::int64_t> peak;
    for (const GpuSample& sample : run.gpuSamples) {
        if (sample.memoryBytes > peak && isTrainingGpu(run, sample.device)) {
            peak = sample.memoryBytes;
        }
    }
    return peak;
}

} // namespace

Summary summarise(const Run& run) {
    std::vector<StepList> headlines;
    for (const int rank : ranksOf(run)) {
        headlines.push_back(headlineSteps(stepsOfRank(run, rank)));
    }
    const StepList headline = headlines.empty() ? StepList() : headlines.front();
    Summary summary{.steps = stepFigures(run, headline),
                    .phases = meanHostPhases(headline),
                    .devicePhases = meanDevicePhases(headline)};
    summary.onDeviceClock = !headline.empty() && headline.front()->deviceTiming;
    summary.exposedPhases = summary.onDeviceClock ? meanExposedPhases(headline) : summary.phases;
    if (!summary.devicePhases) {
        summary.devicePhases = meanDevicePhases(
            stepsWhere(firstRankSteps(run), [](const Step& step) { return step.device.has_value(); }));
    }
    if (!run.steps.empty() && run.info.kind != RunKind::Import) {
        summary.startup = toSeconds(std::max<Nanos>(run.steps.front().start, 0));
    }
    for (const Step& step : run.steps) {
        summary.peakMemoryBytes = std::max(summary.peakMemoryBytes, step.memoryBytes);
    }
    summary.sampledPeakMemoryBytes = sampledPeakMemory(run);
    summary.memory = memoryFigures(run);
    summary.unmeasuredPhases = unmeasuredPhases(run);
    addThroughput(summary, run, headlines);
    addKernels(summary, run);
    summary.gpu = gpuFigures(run, summary.kernels);
    summary.ranks = rankFigures(run, headlines, summary);
    addSampledLoad(summary, run);
    return summary;
}

Summary seenFromRank(Summary summary, const Run& run, int rank) {
    const std::span<const Step> steps = stepsOfRank(run, rank);
    const StepList captured = capturedSteps(steps);
    if (summary.gpu) {
        const auto idle = headlineIdleTime(run, steps);
        summary.gpu->busyPerStep = meanGpuSeconds(captured, &StepGpu::busy);
        summary.gpu->idlePerStep = idle ? idle : meanIdleTimes(captured);
    }
    const auto ofHeadline = meanDevicePhases(headlineSteps(steps));
    summary.devicePhases = ofHeadline ? ofHeadline : meanDevicePhases(captured);
    // Ranks that wait in a collective look busy to NVML, so the mean would hide the one that idles.
    for (const DeviceFigures& device : summary.devices) {
        if (device.used && device.sampledShare) {
            summary.sampledGpuShare = std::min(summary.sampledGpuShare, device.sampledShare);
        }
    }
    return summary;
}

} // namespace stepscope
