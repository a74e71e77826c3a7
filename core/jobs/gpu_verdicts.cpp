#include "core/jobs/gpu_verdicts.h"

#include "core/analysis/analysis.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <fmt/format.h>
#include <iterator>
#include <sstream>

namespace stepscope {
namespace {

constexpr double minCollectedShare = 0.9;
constexpr double nvmlTolerance = 0.15;
constexpr double profilerTolerance = 0.1;
constexpr double overheadTarget = 0.02;
constexpr double truthTolerance = 0.02;
constexpr std::size_t minWindowSteps = 3;

/// Numbers of kernels, by step index.
using StepCounts = std::map<std::int32_t, std::int64_t>;

/// Counts the GPU work whose name contains `namePart`. Steps without any are left out.
StepCounts kernelCounts(const Run& run, std::string_view namePart = {}) {
    StepCounts counts;
    for (const KernelTotal& total : run.kernelTotals) {
        if (const Kernel& kernel = run.kernels[total.kernel];
            total.step != noStep && !kernel.isOperator && contains(kernel.name, namePart)) {
            counts[total.step] += total.count;
        }
    }
    return counts;
}

/// The steps in this role during which GPU work was captured.
StepList capturedSteps(const Run& run, StepRole role) {
    StepList steps;
    for (const Step& step : firstRankSteps(run)) {
        if (step.role == role && step.gpu) {
            steps.push_back(&step);
        }
    }
    return steps;
}

std::string collectorsNotes(const Run& run) {
    std::string text;
    for (const Note& note : run.notes) {
        text += " " + note.text;
    }
    return text;
}

CheckResult checkMarkers(std::string name, const Run& run, StepRole role, std::string_view marker,
                         int (*expected)(int step)) {
    const StepList steps = capturedSteps(run, role);
    const auto wanted = std::ranges::count(firstRankSteps(run), role, &Step::role);
    if (steps.empty() ||
        static_cast<double>(steps.size()) < minCollectedShare * static_cast<double>(wanted)) {
        return {
            std::move(name), false,
            fmt::format("Only {} of {} steps have kernels.{}", steps.size(), wanted, collectorsNotes(run))};
    }
    StepCounts found = kernelCounts(run, marker);
    for (const Step* step : steps) {
        if (found[step->index] != expected(step->index)) {
            return {std::move(name), false,
                    fmt::format("Step {} launched {} marker kernels, and has {}.", step->index,
                                expected(step->index), found[step->index])};
        }
    }
    return {std::move(name), true,
            fmt::format("Each of {} steps has the marker kernels that it launched.", steps.size())};
}

int launchedMarkers(int step) {
    return step % 5 + 1;
}

/// Matrix multiplies are compared because they are the same in every step and long enough to time.
double gemmSecondsPerStep(const Run& run, StepRole role) {
    Nanos time = 0;
    const std::span<const Step> steps = firstRankSteps(run);
    for (const KernelTotal& total : run.kernelTotals) {
        const Step* step = total.step >= 0 ? &steps[static_cast<std::size_t>(total.step)] : nullptr;
        const bool inRole = step != nullptr && step->role == role && step->gpu;
        time += inRole && run.kernels[total.kernel].category == KernelCategory::Gemm ? total.time : 0;
    }
    return toSeconds(time) / static_cast<double>(std::max<std::size_t>(1, capturedSteps(run, role).size()));
}

double minStepSeconds(const std::vector<Run>& runs) {
    double fastest = HUGE_VAL;
    for (const Run& run : runs) {
        fastest = std::min(fastest, meanStepSeconds(run).value_or(HUGE_VAL));
    }
    return fastest;
}

std::vector<double> truthList(const Run& run, std::string_view key) {
    std::istringstream text(run.factText({FactKey::Check, key}));
    return {std::istream_iterator<double>(text), {}};
}

CheckResult againstTruth(std::string name, double seconds, double truth) {
    return {std::move(name), std::abs(seconds / truth - 1) <= truthTolerance,
            fmt::format("{} a step, against {} by CUDA events: {:+.1f}%.", formatDuration(seconds),
                        formatDuration(truth), 100 * (seconds / truth - 1))};
}

/// Leaves out findings about the machine, which may be shared, at its power limit, or have more GPUs.
std::vector<Finding> workloadFindings(const Run& run) {
    std::vector<Finding> findings = analyse(run).findings;
    std::erase_if(findings, [](const Finding& finding) {
        return finding.id == "busy_machine" || finding.id == "throttling" || finding.id == "idle_accelerator";
    });
    return findings;
}

CheckResult checkAbsent(std::string name, const Run& run, bool (*isWrong)(const Finding&)) {
    if (run.steps.empty()) {
        return {std::move(name), false, "The run has no steps."};
    }
    const std::vector<Finding> findings = workloadFindings(run);
    const auto wrong = std::ranges::find_if(findings, isWrong);
    return {std::move(name), wrong == findings.end(),
            wrong == findings.end() ? "There is none." : wrong->id + ": " + wrong->summary};
}

struct StepCosts {
    double launches = 0;
    double waits = 0;
    double seconds = 0;
};

std::optional<StepCosts> medianStepCosts(const Run& run) {
    std::vector<double> launches;
    std::vector<double> waits;
    std::vector<double> seconds;
    StepCounts counts = kernelCounts(run);
    for (const Step* step : capturedSteps(run, StepRole::Clean)) {
        launches.push_back(static_cast<double>(counts[step->index]));
        waits.push_back(static_cast<double>(step->gpu.value_or(StepGpu()).syncs));
        seconds.push_back(toSeconds(step->duration));
    }
    if (launches.empty()) {
        return std::nullopt;
    }
    return StepCosts{medianOf(launches), medianOf(waits), medianOf(seconds)};
}

} // namespace

CheckResult checkStepTime(const Run& run) {
    const std::string name = "Step time";
    const std::vector<double> ends = truthList(run, "step_end_ms");
    const std::span<const Step> steps = firstRankSteps(run);
    if (steps.size() < 2 || steps.size() != ends.size()) {
        return {name, false,
                fmt::format("The workload took {} steps, and the run has {}.", ends.size(), steps.size())};
    }
    std::vector<double> lengths;
    for (const Step* step : headlineSteps(steps)) {
        if (step->index > 0) {
            lengths.push_back((ends.at(step->index) - ends.at(step->index - 1)) / 1000);
        }
    }
    return againstTruth(name, meanStepSeconds(run).value_or(0), meanOf(lengths));
}

CheckResult checkBusyTime(const Run& run) {
    const std::string name = "Busy time";
    std::vector<double> busy;
    for (const Step& step : firstRankSteps(run)) {
        if (step.gpu && step.role != StepRole::Warmup) {
            busy.push_back(toSeconds(step.gpu->busy));
        }
    }
    const std::vector<double> work = truthList(run, "work_ms");
    if (busy.empty() || work.empty()) {
        return {name, false, "No step has a busy time." + collectorsNotes(run)};
    }
    // A late launch can only lengthen the time between the events, so the lower quartile is the reference.
    return againstTruth(name, meanOf(busy), quantileOf(work, 0.25) / 1000);
}

CheckResult checkKernelCounts(const Run& run) {
    const std::string name = "Kernel counts";
    const std::vector<double> launched = truthList(run, "markers");
    const StepCounts steps = kernelCounts(run);
    if (steps.size() < minWindowSteps || steps.rbegin()->first >= std::ssize(launched)) {
        return {name, false,
                fmt::format("{} of the workload's {} steps have kernels.{}", steps.size(), launched.size(),
                            collectorsNotes(run))};
    }
    StepCounts found = kernelCounts(run, "bitwise_not");
    for (std::int32_t step = steps.begin()->first; step <= steps.rbegin()->first; ++step) {
        if (found[step] != std::lround(launched[step])) {
            return {name, false,
                    fmt::format("Step {} launched {:g} marker kernels, and has {}.", step, launched[step],
                                found[step])};
        }
    }
    return {name, true, fmt::format("Each of {} steps has its first and last kernels.", steps.size())};
}

CheckResult checkOtherGpusUntouched(const Run& run) {
    const std::string name = "No context on other GPUs";
    const double device = run.factNumber({FactKey::Check, "device"}).value_or(-1);
    if (device == 0) {
        return {name, std::nullopt, "There is only one GPU."};
    }
    return {name, truthList(run, "contexts") == std::vector{device},
            fmt::format("Training used GPU {:g}. These have a context: {}.", device,
                        run.factText({FactKey::Check, "contexts"}))};
}

CheckResult checkNoWarning(const Run& run) {
    return checkAbsent("No warning", run,
                       [](const Finding& finding) { return finding.severity != Severity::Hint; });
}

CheckResult checkLoaderNotBlamed(const Run& run) {
    return checkAbsent("No finding on the loader", run,
                       [](const Finding& finding) { return finding.id == "input_bound"; });
}

CheckResult checkLoaderBlamed(const Run& run) {
    const std::string name = "The loader is the first finding";
    const std::vector<Finding> findings = workloadFindings(run);
    if (findings.empty()) {
        return {name, false, "There is no finding."};
    }
    const Finding& first = findings.front();
    return {name, first.id == "input_bound" && first.severity != Severity::Hint,
            first.id + ": " + first.summary};
}

CheckResult checkKernelsInSteps(const Run& run) {
    return checkMarkers("Kernels in their steps", run, StepRole::Clean, "bitwise_not", launchedMarkers);
}

CheckResult checkGraphs(const Run& run) {
    return checkMarkers("CUDA graphs", run, StepRole::Clean, "logical_not", [](int /*step*/) { return 3; });
}

CheckResult checkHandover(const Run& run) {
    // The step in which the profiler stops counts as profiled too, but lies outside its window.
    Run window = run;
    for (Step& step : window.steps) {
        step.role = step.gpu ? step.role : StepRole::Stub;
    }
    return checkMarkers("Handover to the profiler", window, StepRole::Profiled, "bitwise_not",
                        launchedMarkers);
}

CheckResult checkNvmlAgainstKernels(const Run& run) {
    const std::string name = "NVML against kernel time";
    const StepList steps = headlineSteps(firstRankSteps(run));
    // NVML averages over up to a second, so the first second's readings include earlier work.
    const Nanos from = steps.empty() ? 0 : steps.front()->start + second;
    const Nanos to = steps.empty() ? 0 : steps.back()->end();
    std::vector<double> readings;
    for (const GpuSample& sample : run.gpuSamples) {
        const bool used = run.devices[static_cast<std::size_t>(sample.device)].used;
        if (used && sample.utilisationPercent && sample.time > from && sample.time < to) {
            readings.push_back(*sample.utilisationPercent / 100);
        }
    }
    Nanos busy = 0;
    Nanos wall = 0;
    for (const Step* step : steps) {
        busy += step->gpu ? step->gpu->busy : 0;
        wall += step->gpu ? step->duration : 0;
    }
    if (wall == 0) {
        return {name, false, "No step has kernels."};
    }
    if (readings.empty()) {
        return {name, std::nullopt, "NVML gave no utilisation for this GPU, as under MIG or WSL."};
    }
    const double share = toSeconds(busy) / toSeconds(wall);
    return {name, std::abs(meanOf(readings) - share) <= nvmlTolerance,
            fmt::format("NVML read {}, and kernels cover {}.", formatPercent(meanOf(readings)),
                        formatPercent(share))};
}

CheckResult checkAgainstProfiler(const Run& run) {
    const double collected = gemmSecondsPerStep(run, StepRole::Clean);
    const double profiled = gemmSecondsPerStep(run, StepRole::Profiled);
    return {"Agreement with the profiler",
            profiled > 0 && std::abs(collected / profiled - 1) <= profilerTolerance,
            fmt::format("Matrix multiplies take {} a step by the collector, and {} by the profiler.",
                        collected > 0 ? formatDuration(collected) : notMeasured,
                        profiled > 0 ? formatDuration(profiled) : notMeasured)};
}

CheckResult checkOverhead(const std::vector<Run>& bare, const std::vector<Run>& collected) {
    const double without = minStepSeconds(bare);
    const double with = minStepSeconds(collected);
    const auto hasKernels = [](const Run& run) { return !capturedSteps(run, StepRole::Clean).empty(); };
    if (!std::isfinite(without + with) || !std::ranges::all_of(collected, hasKernels)) {
        return {"Overhead", false, "A run has no steps, or none with kernels."};
    }
    return {"Overhead", with / without - 1 <= overheadTarget,
            fmt::format(
                "A step takes {} without the collector and {} with it: {:+.1f}%, against a target of {:g}%.",
                formatDuration(without), formatDuration(with), 100 * (with / without - 1),
                100 * overheadTarget)};
}

CheckResult checkFinetune(std::string name, const Run& run, const FinetuneSpec& spec) {
    const std::size_t captured = kernelCounts(run).size();
    const bool kernelsRight = spec.kernels == "off"      ? captured == 0
                              : spec.kernels == "window" ? captured >= minWindowSteps
                                                         : captured == run.steps.size();
    // A loss that is not finite is not recorded.
    const auto losses = std::ranges::count_if(run.steps, [](const Step& step) { return step.loss > 0.0; });
    return {std::move(name),
            run.deviceKind() == DeviceKind::Cuda &&
                run.observedText(SettingKey::Precision) == spec.precision && losses == spec.steps &&
                kernelsRight,
            fmt::format("It ran in {} on {}. Of {} steps, {} have a loss and {} have kernels.",
                        run.observedText(SettingKey::Precision), run.observedText(SettingKey::Device),
                        spec.steps, losses, captured)};
}

CheckResult checkAgainstTrainer(const Run& libtorch, const Run& trainer) {
    const std::string name = "LibTorch against Trainer";
    const std::optional<StepCosts> ours = medianStepCosts(libtorch);
    const std::optional<StepCosts> theirs = medianStepCosts(trainer);
    if (!ours || !theirs) {
        return {name, false, "A run has no steps with kernels."};
    }
    return {name,
            ours->launches <= theirs->launches && ours->waits <= theirs->waits &&
                ours->seconds <= theirs->seconds,
            fmt::format(
                "A step has {:g} launches against {:g} and {:g} waits against {:g}, and takes {} against {}.",
                ours->launches, theirs->launches, ours->waits, theirs->waits, formatDuration(ours->seconds),
                formatDuration(theirs->seconds))};
}

} // namespace stepscope
