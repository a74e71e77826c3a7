#include "core/sampler/cpu_load.h"

#include <algorithm>

namespace stepscope {

CpuSample cpuLoadBetween(const CpuTotals& before, const CpuTotals& after, int allowedCores,
                         double usableCores) {
    const auto cores = [&](Nanos used) { return toSeconds(used) / toSeconds(after.time - before.time); };
    const double run = std::max(0.0, cores(after.run - before.run));
    CpuSample sample{.time = after.time, .runCores = run};
    const double spareCores = allowedCores - usableCores;
    if (before.cores && after.cores) {
        sample.otherCores = std::max(0.0, cores(*after.cores - *before.cores) - run - spareCores);
    }
    if (spareCores > 0 && before.group && after.group) {
        sample.otherCores =
            std::max(sample.otherCores.value_or(0), cores(*after.group - *before.group) - run);
    }
    return sample;
}

} // namespace stepscope
