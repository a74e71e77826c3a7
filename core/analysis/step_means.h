#pragma once

#include "core/run/steps.h"

#include <functional>

namespace stepscope {

/// The mean of `valueOf(step)` over the steps for which it gives a value.
template <typename ValueOf>
std::optional<double> meanOver(const StepList& steps, const ValueOf& valueOf) {
    double total = 0;
    double count = 0;
    for (const Step* step : steps) {
        if (const std::optional value = std::invoke(valueOf, *step)) {
            total += static_cast<double>(*value);
            ++count;
        }
    }
    return count > 0 ? std::optional(total / count) : std::nullopt;
}

/// In seconds. `timesOf(step)` gives a pointer, null for a step that lacks them.
template <typename Enum, typename TimesOf>
std::optional<EnumArray<Enum, double>> meanTimesOver(const StepList& steps, const TimesOf& timesOf) {
    EnumArray<Enum, double> means;
    double count = 0;
    for (const Step* step : steps) {
        if (const EnumArray<Enum, Nanos>* times = timesOf(*step)) {
            for (const Enum key : allOf<Enum>()) {
                means[key] += static_cast<double>((*times)[key]);
            }
            ++count;
        }
    }
    for (double& mean : means.values) {
        mean /= std::max(count, 1.0) * 1e9;
    }
    return count > 0 ? std::optional(means) : std::nullopt;
}

inline std::optional<PhaseSeconds> meanHostPhases(const StepList& steps) {
    return meanTimesOver<Phase>(steps, [](const Step& step) { return &step.host; });
}

inline std::optional<PhaseSeconds> meanExposedPhases(const StepList& steps) {
    return meanTimesOver<Phase>(steps, [](const Step& step) { return &step.exposed(); });
}

inline std::optional<PhaseSeconds> meanDevicePhases(const StepList& steps) {
    return meanTimesOver<Phase>(steps,
                                [](const Step& step) { return step.device ? &*step.device : nullptr; });
}

inline std::optional<double> meanGpuSeconds(const StepList& steps, Nanos StepGpu::*time) {
    return meanOver(steps, [time](const Step& step) {
        return step.gpu ? std::optional(toSeconds((*step.gpu).*time)) : std::nullopt;
    });
}

inline double meanSyncs(const StepList& steps) {
    return meanOver(steps, [](const Step& step) { return step.gpu.value_or(StepGpu()).syncs; }).value_or(0);
}

inline std::optional<IdleSeconds> meanIdleTimes(const StepList& steps) {
    return meanTimesOver<IdleCause>(steps,
                                    [](const Step& step) { return step.gpu ? &step.gpu->idle : nullptr; });
}

template <typename Wanted>
StepList stepsWhere(std::span<const Step> steps, const Wanted& wanted) {
    StepList chosen;
    for (const Step& step : steps) {
        if (wanted(step)) {
            chosen.push_back(&step);
        }
    }
    return chosen;
}

/// Without warm-up and profiled steps, unless there are no others.
inline StepList steadySteps(std::span<const Step> steps) {
    const StepList steady = stepsWhere(steps, [](const Step& step) {
        return step.role == StepRole::Clean || step.role == StepRole::AfterWindow;
    });
    return steady.empty() ? headlineSteps(steps) : steady;
}

inline bool isStackSampled(const Step& step) {
    return step.index > 0 && step.role != StepRole::Profiled;
}

/// The steps during which the GPU's work was captured: the clean ones, else profiled, else warm-up.
inline StepList capturedSteps(std::span<const Step> steps) {
    StepList captured;
    for (const StepRole role : {StepRole::Clean, StepRole::Profiled, StepRole::Warmup}) {
        if (captured.empty()) {
            captured = stepsWhere(steps, [role](const Step& step) { return step.gpu && step.role == role; });
        }
    }
    return captured;
}

} // namespace stepscope
