#pragma once

#include "core/analysis/summary.h"
#include "core/jobs/job.h"

namespace stepscope {

/// Jobs to compare, run in turn. The first arm is the baseline.
struct Trial {
    struct Arm {
        std::string label;
        Job job;
    };

    std::string name; ///< The start of its runs' names.
    std::vector<Arm> arms;
    std::int64_t repeats = 1;
};

struct TrialSlot {
    std::size_t arm = 0;
    std::string runName;
};

/// The runs in order. Each round has every arm once, and goes the other way from the round before,
/// so that a machine's steady drift favours none.
std::vector<TrialSlot> trialSchedule(const Trial& trial);

struct TrialRunName {
    std::string trial;
    std::string slot; ///< "precision=bf16 r2".
};

/// Empty for a name that trialSchedule did not make.
std::optional<TrialRunName> splitTrialRunName(const std::string& runName);

/// Empty where the slot has not been run.
std::optional<Run> savedRun(const Library& library, const TrialSlot& slot);

/// Why an arm left no run.
struct Refusal {
    std::string message;
    bool outOfMemory = false;
};

using Refusals = std::map<std::size_t, Refusal>;

/// Makes the runs that the library lacks, replacing any that were cut short. An arm that is refused, fails or
/// runs out of memory is not repeated, and the others go on. Returns false after a cancel.
bool runTrial(const Trial& trial, const Library& library, Refusals& refusals, const LineListener& report,
              const ProgressListener& progress);

bool isFinished(const Trial& trial, const Library& library);

/// The 95% interval of a speed-up, from the scatter between repeats. Empty with fewer than two of either.
std::optional<Range> speedupBetweenRepeats(const std::vector<double>& baselineRates,
                                           const std::vector<double>& rates);

/// Mean losses over the second half of the steps, by when any damage has had time to show.
struct LossCheck {
    double baseline = 0;
    double other = 0;
    bool tracks = false;
};

/// Empty where too few losses were recorded.
std::optional<LossCheck> checkLoss(const Run& baseline, const Run& other);

} // namespace stepscope
