#include "core/trace/step_roles.h"

#include "core/base/statistics.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

constexpr std::size_t maxWarmupSteps = 3;

std::vector<double> cleanDurations(std::span<const Step> steps) {
    std::vector<double> durations;
    for (const Step& step : steps) {
        if (step.role == StepRole::Clean) {
            durations.push_back(toSeconds(step.duration));
        }
    }
    return durations;
}

/// A third of a short run, and any further one of the first three steps that is plainly still slow.
void markWarmup(std::span<Step> steps) {
    const std::vector<double> durations = cleanDurations(steps);
    if (durations.size() < 2) {
        return;
    }
    std::size_t count = std::clamp<std::size_t>(durations.size() / 3, 1, maxWarmupSteps);
    for (std::size_t index = count; index < std::min(maxWarmupSteps, durations.size() - 1); ++index) {
        const double later = medianOf({durations.begin() + static_cast<long>(index) + 1, durations.end()});
        if (durations[index] > 1.5 * later) {
            count = index + 1;
        }
    }
    for (Step& step : steps.first(count)) {
        if (step.role == StepRole::Clean) {
            step.role = StepRole::Warmup;
        }
    }
}

/// Medians of the first and the second half.
std::pair<double, double> halves(const std::vector<double>& values) {
    const auto middle = values.begin() + static_cast<long>(values.size() / 2);
    return {medianOf({values.begin(), middle}), medianOf({middle, values.end()})};
}

/// The factor by which step time rose at the window and stayed. A rise that was under way before the window,
/// or goes on after it, is a trend of the run's own and is not blamed on the profiler.
std::optional<double> jumpAtWindow(const std::vector<double>& before, const std::vector<double>& after) {
    constexpr std::size_t minSteps = 4;
    if (before.size() < minSteps || after.size() < minSteps) {
        return std::nullopt;
    }
    const auto [earlyBefore, lateBefore] = halves(before);
    const auto [earlyAfter, lateAfter] = halves(after);
    const double next = medianOf({after.begin(), after.begin() + minSteps});
    const double jump = std::min({next, earlyAfter, lateAfter}) - lateBefore;
    const bool clear = jump > 0.05 * lateBefore && quantileOf(after, 0.25) > quantileOf(before, 0.75);
    const bool flat =
        lateBefore - earlyBefore < 0.3 * jump && std::max(earlyAfter, lateAfter) - next < 0.3 * jump;
    return clear && flat && lateBefore > 0 ? std::optional(medianOf(after) / lateBefore) : std::nullopt;
}

bool sameInput(std::span<const Step> before, std::span<const Step> after) {
    const auto tokens = [](std::span<const Step> steps) {
        std::vector<double> counts;
        for (const Step& step : steps) {
            counts.push_back(static_cast<double>(step.paddedTokens.value_or(step.samples.value_or(0))));
        }
        return medianOf(std::move(counts));
    };
    return tokens(after) <= 1.03 * tokens(before);
}

std::optional<double> markStepsSlowedByWindow(std::span<Step> steps) {
    const auto window = std::ranges::find(steps, StepRole::Profiled, &Step::role);
    const std::span<Step> before(steps.begin(), window);
    const std::span<Step> after(window, steps.end());
    const auto jump = jumpAtWindow(cleanDurations(before), cleanDurations(after));
    if (!jump || !sameInput(before, after)) {
        return std::nullopt;
    }
    for (Step& step : after) {
        if (step.role == StepRole::Clean) {
            step.role = StepRole::AfterWindow;
        }
    }
    return jump;
}

} // namespace

void assignStepRoles(Run& run) {
    for (const int rank : ranksOf(run)) {
        const std::span<Step> steps = stepsOfRank(run, rank);
        markWarmup(steps);
        const auto jump =
            run.deviceKind() == DeviceKind::Cuda ? markStepsSlowedByWindow(steps) : std::nullopt;
        if (jump && rank == run.steps.front().rank) {
            run.addNote(
                "slowed_by_window",
                fmt::format("Steps stayed {} longer after the profiler's window, so the later ones are "
                            "left out of the headline figures. --kernels off avoids this.",
                            formatPercent(*jump - 1)));
        }
    }
}

} // namespace stepscope
