#pragma once

#include "core/run/run.h"
#include "core/run/timeline_source.h"

namespace stepscope {

/// The run as far as it lies in a stretch of its clock: the steps whose middle is there, with their kernels,
/// and the samples and GPU activity of the stretch. Steps are numbered from 0 again.
///
/// A stretch shorter than a step has no steps. Where no step brings kernels, they come from the timeline, as
/// far as they ran in the stretch.
Run slice(const Run& run, Nanos from, Nanos to, TimelineSource* timeline = nullptr);

/// What happened in a slice that is shorter than a step, in sentences. Empty for any other run.
std::string describeShortRange(const Run& run);

} // namespace stepscope
