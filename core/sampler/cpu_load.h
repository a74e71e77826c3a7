#pragma once

#include "core/run/run.h"

namespace stepscope {

/// Running totals of CPU time at one moment.
struct CpuTotals {
    Nanos time = 0;
    Nanos run = 0;
    std::optional<Nanos> cores; ///< All work on the allowed cores.
    std::optional<Nanos> group; ///< The run's control group, the run included.
};

/// The load between two moments. Under a quota, others count only where they share the quota or leave
/// fewer cores idle than it grants: a small container on a large, busy host is not held up.
CpuSample cpuLoadBetween(const CpuTotals& before, const CpuTotals& after, int allowedCores,
                         double usableCores);

} // namespace stepscope
