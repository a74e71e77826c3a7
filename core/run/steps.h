#pragma once

#include "core/run/run.h"

#include <span>

namespace stepscope {

using StepList = std::vector<const Step*>;

/// Steps that grow by this factor during a run are slowing down.
inline constexpr double slowdownRatio = 1.15;

/// The ranks that have steps, in order.
std::vector<int> ranksOf(const Run& run);

std::span<const Step> stepsOfRank(const Run& run, int rank);
std::span<Step> stepsOfRank(Run& run, int rank);
std::span<const Step> firstRankSteps(const Run& run);

/// The clean steps. Without any, the steps of the least disturbed role that the run has.
StepList headlineSteps(std::span<const Step> steps);

/// Where a profiler ran, started or stopped beside a recording. Empty for a trace, which has no other steps.
SpanSet profiledStretches(std::span<const Step> steps);

/// The run's s/it and its number of steps. A log without per-step times gives its reported figures.
std::optional<double> meanStepSeconds(const Run& run);
std::int64_t stepCountOf(const Run& run);

} // namespace stepscope
