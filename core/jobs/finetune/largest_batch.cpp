#include "core/jobs/finetune/largest_batch.h"

#include "core/base/error.h"
#include "core/base/files.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

/// Two steps and two micro-batches reach peak memory: only then do optimizer state and gradients exist.
FinetuneSpec trialSpec(FinetuneSpec spec, std::int64_t batch) {
    spec.batch = batch;
    spec.steps = 2;
    spec.gradAccum = std::min<std::int64_t>(spec.gradAccum, 2);
    spec.padding = "max";
    spec.kernels = "off";
    spec.evalEvery = spec.saveEvery = 0;
    spec.evalBatches = FinetuneSpec().evalBatches;
    spec.saveTo.clear();
    return spec;
}

} // namespace

std::int64_t largestThatFits(std::int64_t maximum, const std::function<bool(std::int64_t)>& fits) {
    std::int64_t fitting = 0;
    std::int64_t tooLarge = maximum + 1;
    while (tooLarge - fitting > std::max<std::int64_t>(1, fitting / 16)) {
        const std::int64_t next =
            tooLarge > maximum ? std::clamp<std::int64_t>(4 * fitting, 1, maximum) : (fitting + tooLarge) / 2;
        (fits(next) ? fitting : tooLarge) = next;
    }
    return fitting;
}

std::optional<std::int64_t> findLargestBatch(const FinetuneSpec& spec, const LineListener& report) {
    if (spec.machines > 1) {
        throw UsageError("--batch max works on one machine. Find the batch there first.");
    }
    const TemporaryFolder folder;
    bool cancelled = false;
    bool anyFitted = false;
    const std::int64_t largest = largestThatFits(finetuneOption("--batch").maximum, [&](std::int64_t batch) {
        if (cancelled) {
            return false;
        }
        const JobResult trial = runFinetune(trialSpec(spec, batch),
                                            {"trial", folder.path() / fmt::format("{}.stepscope", batch)});
        const bool fits = trial.outcome.status == RunStatus::Complete;
        const bool outOfMemory = trial.outcome.outOfMemory;
        // At the edge of memory, libraries fail in many ways. Once a smaller batch has run, size is the
        // cause.
        if (trial.outcome.status == RunStatus::Failed && !outOfMemory && !anyFitted) {
            throw Error(trial.outcome.message);
        }
        anyFitted = anyFitted || fits;
        cancelled = trial.outcome.status == RunStatus::Cancelled;
        const std::string failure = outOfMemory ? "runs out of memory." : "fails. " + trial.outcome.message;
        report(cancelled ? trial.outcome.message
                         : fmt::format("Batch {} {}", batch, fits ? "fits." : failure));
        return fits;
    });
    if (cancelled) {
        return std::nullopt;
    }
    if (largest == 0) {
        throw NoBatchFits(
            "Out of memory even at batch 1. Lower --seq-len, or add --grad-checkpointing or --lora-rank.");
    }
    // Memory use varies a little from run to run, and a longer one has the profiler's buffers too.
    return largest - std::max<std::int64_t>(largest / 10, largest >= 4 ? 1 : 0);
}

} // namespace stepscope
