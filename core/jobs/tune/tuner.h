#pragma once

#include "core/analysis/summary.h"
#include "core/base/error.h"
#include "core/jobs/job.h"
#include "core/jobs/tune/learning.h"

namespace stepscope {

struct TuneRequest {
    RecordRequest script;
    std::string name; ///< The start of the saved runs' names.
    double budgetSeconds = 600;
    Learning allowed = Learning::Precision;
    bool mayBeUncontained = false;
};

struct TriedChanges {
    std::vector<std::string> changes;
    std::optional<double> speedup; ///< Over the unchanged script. Empty where the trial failed.
    std::optional<Range>
        interval; ///< 95%: between runs if it is confirmed, and else between one run's steps.
    std::optional<Range> predicted;
    std::optional<LearningVerdict> verdict;
    std::string problem;
    bool isKept = false;
    bool isConfirmed = false;          ///< On fresh runs, in turns with the baseline.
    std::optional<double> repaidAfter; ///< The steps that win back a compile.
};

struct TuneResult {
    double baselineSeconds = 0;
    std::vector<TriedChanges> trials;
    std::optional<TriedChanges> best;
    std::optional<TriedChanges> bestExact; ///< Of those that change nothing beyond rounding.
    std::vector<std::string> linesToPaste;
    std::vector<std::string> untried;
    std::vector<Destination> saved; ///< Before, and after if there is a best.
    std::string leadingFinding;     ///< One that no change from outside mends.
    std::string containment;
    std::size_t runs = 0;
    bool isCancelled = false;
    bool isTooNoisy = false; ///< The machine was busy, or runs differed by more than the gain.
};

/// Nothing on that machine can keep a trial's writes from the user's files. No trial has run.
class CannotContain : public Error {
public:
    using Error::Error;
};

inline constexpr const char* trialNotice = "Trials run the script's first steps with fixed seeds. Its files "
                                           "stay as they are: writes go to scratch space, "
                                           "or are denied where the system allows no overlay. Trackers and "
                                           "hub uploads are off. The script's own network "
                                           "calls, and what it asks of other services, cannot be contained.";

/// Throws Error where the unchanged script does not run.
TuneResult tune(const TuneRequest& request, const Library& library, const LineListener& report);

} // namespace stepscope
