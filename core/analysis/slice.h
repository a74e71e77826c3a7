#pragma once

#include "core/run/run.h"

namespace stepscope {

/// The run as far as it lies in a stretch of its clock: the steps whose middle is there, with their kernels,
/// and the samples and GPU activity of the stretch. Steps are numbered from 0 again.
Run slice(const Run& run, Nanos from, Nanos to);

} // namespace stepscope
