#pragma once

#include "core/jobs/finetune/largest_batch.h"
#include "core/jobs/sweep_results.h"

namespace stepscope {

/// A name made from what the plan runs: that of its unfinished sweep in the library if there is one, so
/// that the same command resumes it, else a new one.
std::string defaultSweepName(SweepPlan plan, const Library& library);

struct SweepOutcome {
    SweepResults results;
    bool cancelled = false;
};

/// Finds any largest batches, runs the plan as a trial, and ranks it.
SweepOutcome runSweep(const SweepPlan& plan, const Library& library, const LineListener& report,
                      const ProgressListener& progress);

} // namespace stepscope
