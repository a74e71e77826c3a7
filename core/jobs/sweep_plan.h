#pragma once

#include "core/jobs/trial.h"

namespace stepscope {

/// One option and the values to try.
struct SweepAxis {
    std::string flag;
    std::vector<std::string> values;
};

/// From "precision=fp32,bf16". Throws UsageError.
SweepAxis parseSweepAxis(const std::string& text);

struct SweepPlan {
    FinetuneSpec base;
    std::vector<SweepAxis> axes;
    std::int64_t repeats = 3;
    std::string name; ///< The start of its runs' names.
};

struct SweepVariant {
    std::string label; ///< "precision=bf16 batch=8".
    FinetuneSpec spec;
    bool largestBatch = false;
};

/// Every combination; the first is the baseline. Throws UsageError where any of them is not valid.
std::vector<SweepVariant> sweepVariants(const SweepPlan& plan);

/// An arm for each variant. `--batch max` is resolved later, by runSweep.
Trial sweepTrial(const SweepPlan& plan);

/// The arguments of `stepscope` that run this plan.
std::vector<std::string> sweepArguments(const SweepPlan& plan);

} // namespace stepscope
