#include "core/jobs/sweep.h"

#include "core/base/error.h"
#include "core/jobs/finetune/spec_file.h"
#include "core/library/open_run.h"

#include <algorithm>
#include <fmt/core.h>
#include <set>
#include <utility>

namespace stepscope {
namespace {

/// Whether a run has given its variant an answer. One that was killed is worth another try.
bool isAnswered(const Run& run) {
    return run.info.status == RunStatus::Complete || run.factOn(FactKey::OutOfMemory);
}

class SweepRunner {
public:
    SweepRunner(const SweepPlan& plan, const Library& library, const LineListener& report,
                const ProgressListener& progress)
        : plan_(plan), library_(library), report_(report), progress_(progress),
          variants_(sweepVariants(plan)) {}

    SweepOutcome run() {
        const std::vector<SweepSlot> slots = sweepSchedule(plan_);
        for (std::size_t index = 0; index < slots.size() && !cancelled_; ++index) {
            const SweepSlot& slot = slots[index];
            if (!stopped_.contains(slot.variant) && !reuse(slot)) {
                report_(fmt::format("Run {} of {}: {}", index + 1, slots.size(), slot.runName));
                make(slot);
            }
        }
        return {rankSweep(plan_, library_, refusals_), cancelled_};
    }

private:
    bool reuse(const SweepSlot& slot) {
        const auto path = library_.find(slot.runName);
        if (!path) {
            return false;
        }
        const Run run = openRun(library_, *path);
        const auto stored = specOfRun(run);
        SweepVariant& variant = variants_[slot.variant];
        if (stored && std::exchange(variant.largestBatch, false)) {
            variant.spec.batch = stored->batch;
        }
        if (run.info.status == RunStatus::Running || stored != withAbsolutePaths(variant.spec)) {
            throw Error("The run '" + slot.runName +
                        "' is still going on, or has other options. Choose another --name.");
        }
        if (run.factOn(FactKey::OutOfMemory)) {
            stopped_.insert(slot.variant);
        } else if (!isAnswered(run)) {
            std::filesystem::remove(*path);
        }
        return isAnswered(run);
    }

    void make(const SweepSlot& slot) {
        SweepVariant& variant = variants_[slot.variant];
        try {
            if (std::exchange(variant.largestBatch, false)) {
                const auto largest = findLargestBatch(variant.spec, report_);
                cancelled_ = !largest;
                variant.spec.batch = largest.value_or(1);
            }
            if (cancelled_) {
                return;
            }
            const ExitResult outcome =
                runFinetune(variant.spec, library_.destination(slot.runName, {}, slot.runName), progress_)
                    .outcome;
            cancelled_ = outcome.status == RunStatus::Cancelled;
            if (outcome.status == RunStatus::Failed) {
                stop(slot, outcome.message);
            }
        } catch (const Error& error) {
            const bool isMemory = dynamic_cast<const NoBatchFits*>(&error) != nullptr;
            refusals_[variant.label] = {isMemory ? VariantStatus::OutOfMemory : VariantStatus::Failed,
                                        error.what()};
            stop(slot, error.what());
        }
    }

    void stop(const SweepSlot& slot, const std::string& reason) {
        stopped_.insert(slot.variant);
        report_(reason);
    }

    const SweepPlan& plan_;
    const Library& library_;
    const LineListener& report_;
    const ProgressListener& progress_;
    std::vector<SweepVariant> variants_;
    std::set<std::size_t> stopped_;
    std::map<std::string, Refusal> refusals_;
    bool cancelled_ = false;
};

bool isFinished(const SweepPlan& plan, const Library& library) {
    std::set<std::size_t> stopped;
    for (const SweepSlot& slot : sweepSchedule(plan)) {
        const auto path = library.find(slot.runName);
        const std::optional<Run> run = path ? std::optional(openRun(library, *path)) : std::nullopt;
        if (run && run->factOn(FactKey::OutOfMemory)) {
            stopped.insert(slot.variant);
        } else if (!stopped.contains(slot.variant) && !(run && isAnswered(*run))) {
            return false;
        }
    }
    return true;
}

} // namespace

std::string defaultSweepName(SweepPlan plan, const Library& library) {
    std::string identity = std::to_string(plan.repeats);
    for (const SweepVariant& variant : sweepVariants(plan)) {
        identity += variant.label + specToText(withAbsolutePaths(variant.spec));
    }
    const std::string base = fmt::format("sweep-{:05x}", std::hash<std::string>{}(identity)&0xFFFFF);

    plan.name = base;
    for (int number = 2; isFinished(plan, library); ++number) {
        plan.name = fmt::format("{}-{}", base, number);
    }
    return plan.name;
}

SweepOutcome runSweep(const SweepPlan& plan, const Library& library, const LineListener& report,
                      const ProgressListener& progress) {
    return SweepRunner(plan, library, report, progress).run();
}

} // namespace stepscope
