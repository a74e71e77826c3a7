#include "core/run/steps.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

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
    constexpr std::array leastDisturbedFirst{StepRole::Clean, StepRole::AfterWindow, StepRole::Profiled,
                                             StepRole::Warmup, StepRole::Stub};
    // One pass, because a long run's steps do not fit in any cache.
    EnumArray<StepRole, StepList> byRole;
    for (const Step& step : steps) {
        byRole[step.role].push_back(&step);
    }
    const auto* role =
        std::ranges::find_if(leastDisturbedFirst, [&](StepRole each) { return !byRole[each].empty(); });
    return role == leastDisturbedFirst.end() ? StepList() : std::move(byRole[*role]);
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
        return run.factNumber(FactKey::ReportedStepSeconds);
    }
    double total = 0;
    for (const Step* step : steps) {
        total += toSeconds(step->duration);
    }
    return total / static_cast<double>(steps.size());
}

std::int64_t stepCountOf(const Run& run) {
    return run.steps.empty() ? std::llround(run.factNumber(FactKey::ReportedSteps).value_or(0))
                             : static_cast<std::int64_t>(firstRankSteps(run).size());
}

} // namespace stepscope
