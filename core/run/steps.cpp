#include "core/run/steps.h"

#include "core/run/statistics.h"
#include "core/run/units.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

constexpr std::size_t mostWarmupSteps = 3;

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
    std::size_t count = std::clamp<std::size_t>(durations.size() / 3, 1, mostWarmupSteps);
    for (std::size_t index = count; index < std::min(mostWarmupSteps, durations.size() - 1); ++index) {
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
    constexpr std::size_t fewestSteps = 4;
    if (before.size() < fewestSteps || after.size() < fewestSteps) {
        return std::nullopt;
    }
    const auto [earlyBefore, lateBefore] = halves(before);
    const auto [earlyAfter, lateAfter] = halves(after);
    const double next = medianOf({after.begin(), after.begin() + fewestSteps});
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

template <typename StepType>
std::span<StepType> withRank(std::span<StepType> steps, int rank) {
    if (!steps.empty() && steps.front().rank == rank && steps.back().rank == rank) {
        return steps;
    }
    const auto range = std::ranges::equal_range(steps, rank, {}, &Step::rank);
    return {range.begin(), range.end()};
}

} // namespace

std::vector<int> ranksOf(const Run& run) {
    std::vector<int> ranks;
    for (auto step = run.steps.begin(); step != run.steps.end();
         step = std::ranges::upper_bound(run.steps, step->rank, {}, &Step::rank)) {
        ranks.push_back(step->rank);
    }
    return ranks;
}

std::span<const Step> stepsOfRank(const Run& run, int rank) {
    return withRank(std::span(run.steps), rank);
}

std::span<Step> stepsOfRank(Run& run, int rank) {
    return withRank(std::span(run.steps), rank);
}

std::span<const Step> firstRankSteps(const Run& run) {
    return run.steps.empty() ? std::span<const Step>() : stepsOfRank(run, run.steps.front().rank);
}

StepList headlineSteps(std::span<const Step> steps) {
    StepList chosen;
    for (const StepRole role :
         {StepRole::Clean, StepRole::AfterWindow, StepRole::Profiled, StepRole::Warmup, StepRole::Stub}) {
        for (const Step& step : steps) {
            if (step.role == role) {
                chosen.push_back(&step);
            }
        }
        if (!chosen.empty()) {
            break;
        }
    }
    return chosen;
}

SpanSet profiledStretches(std::span<const Step> steps) {
    std::vector<Span> spans;
    bool hasCleanSteps = false;
    for (const Step& step : steps) {
        hasCleanSteps = hasCleanSteps || step.role == StepRole::Clean;
        if (step.role == StepRole::Profiled) {
            spans.push_back({step.start, step.end()});
        }
    }
    return hasCleanSteps ? unite(std::move(spans)) : SpanSet();
}

std::optional<double> meanStepSeconds(const Run& run) {
    const StepList steps = headlineSteps(firstRankSteps(run));
    if (steps.empty()) {
        return run.factNumber("reported_step_s");
    }
    double total = 0;
    for (const Step* step : steps) {
        total += toSeconds(step->duration);
    }
    return total / static_cast<double>(steps.size());
}

std::int64_t stepCountOf(const Run& run) {
    return run.steps.empty() ? std::llround(run.factNumber("reported_steps").value_or(0))
                             : static_cast<std::int64_t>(firstRankSteps(run).size());
}

void assignStepRoles(Run& run) {
    for (const int rank : ranksOf(run)) {
        const std::span<Step> steps = stepsOfRank(run, rank);
        markWarmup(steps);
        const auto jump = run.deviceKind() == "cuda" ? markStepsSlowedByWindow(steps) : std::nullopt;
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
