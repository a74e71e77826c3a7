#include "core/launch/gpu_verdicts.h"

#include "core/run/statistics.h"
#include "core/run/steps.h"
#include "core/run/text.h"
#include "core/run/units.h"

#include <fmt/core.h>

namespace stepscope {
namespace {

constexpr double leastCollectedShare = 0.9;
constexpr double nvmlTolerance = 0.15;
constexpr double profilerTolerance = 0.1;
constexpr double overheadTarget = 0.02;

struct StepKernels {
    std::int32_t step = 0;
    std::int64_t count = 0;
    Nanos time = 0;
};

/// For each captured step in this role: its GPU work whose name has this part.
std::vector<StepKernels> kernelsBySteps(const Run& run, StepRole role, std::string_view namePart = {}) {
    std::map<std::int32_t, StepKernels> all;
    for (const KernelTotal& total : run.kernelTotals) {
        if (const Kernel& kernel = run.kernels[total.kernel];
            !kernel.isOperator && contains(kernel.name, namePart)) {
            all[total.step].count += total.count;
            all[total.step].time += total.time;
        }
    }
    std::vector<StepKernels> steps;
    for (const Step& step : firstRankSteps(run)) {
        if (step.role == role && step.gpu) {
            steps.push_back({step.index, all[step.index].count, all[step.index].time});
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
    const std::vector<StepKernels> steps = kernelsBySteps(run, role, marker);
    const auto wanted = std::ranges::count(firstRankSteps(run), role, &Step::role);
    if (steps.empty() ||
        static_cast<double>(steps.size()) < leastCollectedShare * static_cast<double>(wanted)) {
        return {
            std::move(name), false,
            fmt::format("Only {} of {} steps have kernels.{}", steps.size(), wanted, collectorsNotes(run))};
    }
    for (const StepKernels& found : steps) {
        if (found.count != expected(found.step)) {
            return {std::move(name), false,
                    fmt::format("Step {} launched {} marker kernels, and has {}.", found.step,
                                expected(found.step), found.count)};
        }
    }
    return {std::move(name), true,
            fmt::format("Each of {} steps has the marker kernels that it launched.", steps.size())};
}

int launchedMarkers(int step) {
    return step % 5 + 1;
}

/// Matrix multiplies: the same in every step, and long enough to time.
double gemmSecondsPerStep(const Run& run, StepRole role) {
    Nanos time = 0;
    const std::span<const Step> steps = firstRankSteps(run);
    for (const KernelTotal& total : run.kernelTotals) {
        const bool inRole = total.step >= 0 && steps[static_cast<std::size_t>(total.step)].role == role;
        time += inRole && run.kernels[total.kernel].category == KernelCategory::Gemm ? total.time : 0;
    }
    return toSeconds(time) / static_cast<double>(std::max<std::size_t>(1, kernelsBySteps(run, role).size()));
}

double fastestStepSeconds(const std::vector<Run>& runs) {
    double fastest = HUGE_VAL;
    for (const Run& run : runs) {
        fastest = std::min(fastest, meanStepSeconds(run).value_or(HUGE_VAL));
    }
    return fastest;
}

} // namespace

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
    // NVML's figure is a mean over up to a second.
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
    const double without = fastestStepSeconds(bare);
    const double with = fastestStepSeconds(collected);
    const auto hasKernels = [](const Run& run) { return !kernelsBySteps(run, StepRole::Clean).empty(); };
    if (!std::isfinite(without + with) || !std::ranges::all_of(collected, hasKernels)) {
        return {"Overhead", false, "A run has no steps, or none with kernels."};
    }
    return {"Overhead", with / without - 1 <= overheadTarget,
            fmt::format(
                "A step takes {} without the collector and {} with it: {:+.1f}%, against a target of {:g}%.",
                formatDuration(without), formatDuration(with), 100 * (with / without - 1),
                100 * overheadTarget)};
}

} // namespace stepscope
