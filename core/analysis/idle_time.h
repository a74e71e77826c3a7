#pragma once

#include "core/run/steps.h"

namespace stepscope {

/// Why a rank's GPU idles in a headline step, in seconds. Empty unless the steps are on the device's clock
/// and some have kernels.
///
/// A profiler slows the host but not the kernels. So a phase's idle time is what it adds to the headline
/// steps, less its kernels' time in the captured ones.
std::optional<IdleSeconds> headlineIdleTime(const Run& run, std::span<const Step> steps);

} // namespace stepscope
