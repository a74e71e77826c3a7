#include "core/jobs/sweep.h"

#include "core/base/error.h"
#include "core/jobs/finetune/spec_file.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

/// A resumed sweep reuses the batch of the arm's first run; otherwise this searches. Empty after a cancel.
std::optional<std::int64_t> largestBatchOf(const Trial& trial, std::size_t arm, const Library& library,
                                           const LineListener& report) {
    const auto run = savedRun(library, trialSchedule(trial).at(arm));
    const auto stored = run ? specOfRun(*run) : std::nullopt;
    return stored ? stored->batch
                  : findLargestBatch(std::get<FinetuneSpec>(trial.arms[arm].job.work), report);
}

} // namespace

std::string defaultSweepName(SweepPlan plan, const Library& library) {
    std::string identity = std::to_string(plan.repeats);
    for (const SweepVariant& variant : sweepVariants(plan)) {
        identity += variant.label + specToText(withAbsolutePaths(variant.spec));
    }
    const std::string base = fmt::format("sweep-{:05x}", std::hash<std::string>{}(identity)&0xFFFFF);

    plan.name = base;
    for (int number = 2; isFinished(sweepTrial(plan), library); ++number) {
        plan.name = fmt::format("{}-{}", base, number);
    }
    return plan.name;
}

SweepOutcome runSweep(const SweepPlan& plan, const Library& library, const LineListener& report,
                      const ProgressListener& progress) {
    const std::vector<SweepVariant> variants = sweepVariants(plan);
    Trial trial = sweepTrial(plan);
    Refusals refusals;
    bool cancelled = false;
    for (std::size_t arm = 0; arm < variants.size() && !cancelled; ++arm) {
        try {
            if (variants[arm].largestBatch) {
                const auto batch = largestBatchOf(trial, arm, library, report);
                cancelled = !batch;
                trial.arms[arm].job.changes = {{SettingKey::BatchSize, batch.value_or(1)}};
            }
        } catch (const Error& error) {
            refusals[arm] = {error.what(), dynamic_cast<const NoBatchFits*>(&error) != nullptr};
            report(error.what());
        }
    }
    cancelled = cancelled || !runTrial(trial, library, refusals, report, progress);
    return {rankSweep(plan, library, refusals), cancelled};
}

} // namespace stepscope
