#include "core/analysis/comparison/obstacle.h"

#include "core/analysis/slice.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/spec/architecture.h"

#include <fmt/format.h>

#include <cmath>

namespace stepscope {
namespace {

std::optional<StatedObstacle> failedRun(const Analysis& baseline, const Analysis& run) {
    std::vector<std::string> failures;
    for (const Analysis* analysis : {&baseline, &run}) {
        if (analysis->run.info.status == RunStatus::Failed && describeShortRange(analysis->run).empty()) {
            failures.push_back(analysis->run.info.name + " " + describeFailure(*analysis));
        }
    }
    if (failures.empty()) {
        return std::nullopt;
    }
    return StatedObstacle{Obstacle::RunFailed, listed(failures) + ", so the runs are not comparable."};
}

std::optional<double> gpuShareOf(const Analysis& analysis) {
    return analysis.summary.gpu ? analysis.summary.gpu->busyShare : analysis.summary.sampledGpuShare;
}

/// Runs without step times can still be set side by side on what both have.
StatedObstacle missingStepTimes(const Analysis& baseline, const Analysis& run) {
    const std::string& first = baseline.run.info.name;
    const std::string& other = run.run.info.name;
    const bool baselineTimed = baseline.summary.steps.mean > 0;
    const bool neither = !baselineTimed && !(run.summary.steps.mean > 0);
    StatedObstacle obstacle{
        Obstacle::NoStepTimes,
        neither ? fmt::format("Neither {} nor {} has step times, so their speed cannot be compared.", other,
                              first)
                : fmt::format("{} has no step times, so its speed cannot be compared with {}'s.",
                              baselineTimed ? other : first, baselineTimed ? first : other)};
    const auto before = gpuShareOf(baseline);
    const auto after = gpuShareOf(run);
    if (before && after) {
        obstacle.detail = fmt::format("The GPU is busy {} of the time in {}, and {} in {}.",
                                      formatPercent(*before), first, formatPercent(*after), other);
    }
    for (const Analysis* analysis : {&baseline, &run}) {
        if (const std::string range = describeShortRange(analysis->run); !range.empty()) {
            obstacle.reason = "The selected range holds no whole step, so speed is not compared.";
            obstacle.detail = sentences({obstacle.detail, inRun(*analysis, range)});
        }
    }
    return obstacle;
}

bool withinFactor(double one, double other, double factor) {
    return one <= factor * other && other <= factor * one;
}

/// Quantised weights are packed and sharded ones are split, so one model can count different parameters.
bool haveOneArchitecture(const Run& baseline, const Run& run) {
    const auto shapeOf = [](const Run& of) {
        const Architecture model = parseArchitecture(of.factText(FactKey::ModelConfig), "The run's model");
        return std::tuple(model.family, model.layers, model.decoderLayers, model.width);
    };
    try {
        return shapeOf(baseline) == shapeOf(run);
    } catch (const Error&) {
        const std::string config = baseline.factText(FactKey::ModelConfig);
        return !config.empty() && config == run.factText(FactKey::ModelConfig);
    }
}

/// Another head changes the count a little, and adapters add trainable parameters to a frozen model.
bool haveOneSize(const Run& baseline, const Run& run) {
    const auto sizesOf = [](const Run& of) {
        const double all = of.observedNumber(SettingKey::Parameters).value_or(0);
        return std::pair(all, all - of.observedNumber(SettingKey::TrainableParameters).value_or(all));
    };
    const auto [before, frozenBefore] = sizesOf(baseline);
    const auto [after, frozenAfter] = sizesOf(run);
    return withinFactor(before, after, 1.1) || withinFactor(before, frozenAfter, 1.01) ||
           withinFactor(frozenBefore, after, 1.01) ||
           (frozenBefore > before / 2 && withinFactor(frozenBefore, frozenAfter, 1.001));
}

/// The factors by which the observed settings could change one model's arithmetic.
Range flopsRatioFromSettings(const Comparison& comparison, const Run& baseline, const Run& run) {
    const auto ratioOf = [&](SettingKey key) {
        const double before = baseline.observedNumber(key).value_or(0);
        const double after = run.observedNumber(key).value_or(0);
        return before > 0 && after > 0 ? after / before : 1;
    };
    const auto changed = [&](SettingKey key) {
        return std::ranges::count(comparison.settingsChanged, keyOf(key)) > 0;
    };
    const double samples =
        ratioOf(SettingKey::BatchSize) * ratioOf(SettingKey::GradAccum) * ratioOf(SettingKey::DevicesUsed);
    const double length = ratioOf(SettingKey::PaddedLength);
    // Recomputing adds a third. Freezing drops the backward pass, and fused kernels hide their shapes.
    const double slack = changed(SettingKey::TrainableParameters) || changed(SettingKey::Compiled) ? 4 : 1.5;
    // A batch that is not observed may have been shared out among more ranks.
    const double shared = 1 / ratioOf(SettingKey::WorldSize);
    return {samples * std::min(length, length * length) * std::min(1.0, shared) / slack,
            samples * std::max(length, length * length) * std::max(1.0, shared) * slack};
}

std::optional<double> convolutionShare(const Summary& summary) {
    const double all = summary.categoryTimePerStep.sum();
    return all > 0 ? std::optional(summary.categoryTimePerStep[KernelCategory::Conv] / all) : std::nullopt;
}

/// Empty where the runs may have trained one model. Its size decides; without that, its arithmetic does.
std::string howWorkDiffers(const Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    if (haveOneArchitecture(baseline.run, run.run)) {
        return "";
    }
    const double sizeBefore = baseline.run.observedNumber(SettingKey::Parameters).value_or(0);
    const double sizeAfter = run.run.observedNumber(SettingKey::Parameters).value_or(0);
    if (sizeBefore > 0 && sizeAfter > 0) {
        return haveOneSize(baseline.run, run.run)
                   ? ""
                   : fmt::format("a model of {} parameters against one of {}", formatNumber(sizeAfter),
                                 formatNumber(sizeBefore));
    }
    const auto before = flopsPerStepOf(baseline);
    const auto after = flopsPerStepOf(run);
    const auto convolvedBefore = convolutionShare(baseline.summary);
    const auto convolvedAfter = convolutionShare(run.summary);
    const bool onlyOneConvolves = convolvedBefore && convolvedAfter &&
                                  std::max(*convolvedBefore, *convolvedAfter) > 0.25 &&
                                  std::min(*convolvedBefore, *convolvedAfter) == 0;
    if (before && after) {
        const Range allowed = flopsRatioFromSettings(comparison, baseline.run, run.run);
        if (onlyOneConvolves || *after / *before < allowed.low || *after / *before > allowed.high) {
            return fmt::format("{} against {} a step", formatFlops(*after), formatFlops(*before));
        }
    }
    return onlyOneConvolves ? "only one of them runs convolutions" : "";
}

/// Load is an obstacle where it could be half of the gap, as a factor, or could hide one.
std::optional<StatedObstacle> busyMachineIn(const Comparison& comparison, const Analysis& baseline,
                                            const Analysis& run) {
    std::vector<std::string> names;
    std::string evidence;
    for (const Analysis* analysis : {&baseline, &run}) {
        const Finding* load = findingWithId(*analysis, "busy_machine");
        const bool isSlower = comparison.verdict == (analysis == &run ? Verdict::Slower : Verdict::Faster);
        if (load == nullptr || (load->severity == Severity::Hint && !isSlower)) {
            continue;
        }
        const double lost = (load->savingPerStep.low + load->savingPerStep.high) / 2 /
                            analysis->summary.steps.mean.value_or(1);
        if (-std::log(1 - std::min(lost, 0.95)) >= std::abs(std::log(comparison.speedup.value_or(1))) / 2) {
            names.push_back(analysis->run.info.name);
            evidence += inRun(*analysis, load->summary) + " ";
        }
    }
    if (names.empty()) {
        return std::nullopt;
    }
    return StatedObstacle{
        Obstacle::BusyMachine,
        fmt::format("The runs are not comparable, because the machine was busy during {}.", listed(names)),
        fmt::format("{}Repeat {} on a quiet machine.", evidence, names.size() > 1 ? "both" : "it")};
}

} // namespace

std::optional<double> flopsPerStepOf(const Analysis& analysis) {
    const double flops = analysis.expected.speed
                             ? analysis.expected.speed->flopsPerStep
                             : analysis.run.factNumber(FactKey::WindowFlopsPerStep).value_or(0);
    return flops > 0 ? std::optional(flops) : std::nullopt;
}

std::optional<StatedObstacle> findObstacle(const Comparison& comparison, const Analysis& baseline,
                                           const Analysis& run) {
    if (auto failure = failedRun(baseline, run)) {
        return failure;
    }
    if (!comparison.speedup) {
        return missingStepTimes(baseline, run);
    }
    if (const std::string how = howWorkDiffers(comparison, baseline, run); !how.empty()) {
        return StatedObstacle{Obstacle::WorkDiffers,
                              fmt::format("{} and {} are not comparable, because their work differs: {}.",
                                          run.run.info.name, baseline.run.info.name, how)};
    }
    return busyMachineIn(comparison, baseline, run);
}

} // namespace stepscope
