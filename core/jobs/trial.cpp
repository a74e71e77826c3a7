#include "core/jobs/trial.h"

#include "core/base/error.h"
#include "core/base/statistics.h"
#include "core/base/student_t.h"
#include "core/library/open_run.h"
#include "core/run/steps.h"
#include "core/store/run_file.h"

#include <fmt/format.h>
#include <set>

namespace stepscope {
namespace {

/// Whether the library already has a usable run for the slot. An unfinished one is removed, to be run again.
bool keepsRun(const Library& library, const TrialSlot& slot, const Job& job, std::set<std::size_t>& stopped) {
    const auto path = library.find(slot.runName);
    if (!path) {
        return false;
    }
    const Run run = openRun(library, *path);
    if (run.info.status == RunStatus::Running || run.info.source != commandLineOf(job)) {
        throw Error("The run '" + slot.runName +
                    "' is still going on, or has other options. Choose another --name.");
    }
    if (run.factOn(FactKey::OutOfMemory)) {
        stopped.insert(slot.arm);
    } else if (run.info.status != RunStatus::Complete) {
        std::filesystem::remove(*path);
        return false;
    }
    return true;
}

/// The second half of the losses. A missing one was not finite, so it counts as infinite.
std::vector<double> laterLosses(const Run& run) {
    const auto steps = firstRankSteps(run);
    std::vector<double> losses;
    if (std::ranges::any_of(steps, [](const Step& step) { return step.loss.has_value(); })) {
        for (const Step& step : steps.subspan(steps.size() / 2)) {
            losses.push_back(step.loss.value_or(HUGE_VAL));
        }
    }
    return losses;
}

} // namespace

std::vector<TrialSlot> trialSchedule(const Trial& trial) {
    std::vector<TrialSlot> slots;
    for (std::int64_t round = 0; round < trial.repeats; ++round) {
        for (std::size_t place = 0; place < trial.arms.size(); ++place) {
            const std::size_t arm = round % 2 == 0 ? place : trial.arms.size() - 1 - place;
            slots.push_back({arm, fmt::format("{} {} r{}", trial.name, trial.arms[arm].label, round + 1)});
        }
    }
    return slots;
}

std::optional<TrialRunName> splitTrialRunName(const std::string& runName) {
    const std::size_t equals = runName.find('=');
    const std::size_t label = equals == std::string::npos ? equals : runName.rfind(' ', equals);
    const std::size_t digits = runName.find_last_not_of("0123456789") + 1;
    if (label == std::string::npos || digits == runName.size() ||
        !runName.substr(0, digits).ends_with(" r")) {
        return std::nullopt;
    }
    return TrialRunName{runName.substr(0, label), runName.substr(label + 1)};
}

std::optional<Run> savedRun(const Library& library, const TrialSlot& slot) {
    const auto path = library.find(slot.runName);
    return path ? std::optional(openRun(library, *path)) : std::nullopt;
}

bool runTrial(const Trial& trial, const Library& library, Refusals& refusals, const LineListener& report,
              const ProgressListener& progress) {
    const std::vector<TrialSlot> slots = trialSchedule(trial);
    std::set<std::size_t> stopped;
    for (std::size_t index = 0; index < slots.size(); ++index) {
        const TrialSlot& slot = slots[index];
        const Job& job = trial.arms[slot.arm].job;
        if (refusals.contains(slot.arm) || stopped.contains(slot.arm) ||
            keepsRun(library, slot, job, stopped)) {
            continue;
        }
        report(fmt::format("Run {} of {}: {}", index + 1, slots.size(), slot.runName));
        try {
            const ExitResult outcome =
                runJob(job, library.destination(slot.runName, {}, slot.runName), progress).outcome;
            if (outcome.status == RunStatus::Cancelled) {
                return false;
            }
            if (outcome.status == RunStatus::Failed) {
                stopped.insert(slot.arm);
                report(outcome.message);
            }
        } catch (const Error& error) {
            refusals[slot.arm] = {error.what()};
            report(error.what());
        }
    }
    return true;
}

bool isFinished(const Trial& trial, const Library& library) {
    std::set<std::size_t> stopped;
    for (const TrialSlot& slot : trialSchedule(trial)) {
        const auto path = library.find(slot.runName);
        if (stopped.contains(slot.arm) || (path && readRunHeader(*path).info.status == RunStatus::Complete)) {
            continue;
        }
        if (!path || !openRun(library, *path).factOn(FactKey::OutOfMemory)) {
            return false;
        }
        stopped.insert(slot.arm);
    }
    return true;
}

std::optional<Range> speedupBetweenRepeats(const std::vector<double>& baselineRates,
                                           const std::vector<double>& rates) {
    if (std::min(baselineRates.size(), rates.size()) < 2) {
        return std::nullopt;
    }
    double squares = 0;
    double inverseCounts = 0;
    for (const std::vector<double>& logs : {logarithmsOf(baselineRates), logarithmsOf(rates)}) {
        for (const double value : logs) {
            squares += std::pow(value - meanOf(logs), 2);
        }
        inverseCounts += 1 / static_cast<double>(logs.size());
    }
    const auto freedom = static_cast<double>(baselineRates.size() + rates.size() - 2);
    const double factor = std::exp(studentT975(freedom) * std::sqrt(squares / freedom * inverseCounts));
    const double speedup = geometricMeanOf(rates) / geometricMeanOf(baselineRates);
    return Range{speedup / factor, speedup * factor};
}

std::optional<LossCheck> checkLoss(const Run& baseline, const Run& other) {
    constexpr double negligibleShare = 0.05;
    const std::vector<double> before = laterLosses(baseline);
    const std::vector<double> after = laterLosses(other);
    if (std::min(before.size(), after.size()) < 2 || !std::isfinite(meanOf(before))) {
        return std::nullopt;
    }
    const double mean = meanOf(before);
    double squares = 0;
    for (const double loss : before) {
        squares += (loss - mean) * (loss - mean);
    }
    // Batches may differ between the runs, so the means may differ by what the baseline's own scatter allows.
    const auto count = static_cast<double>(before.size());
    const double chance = 2 * std::sqrt(2 * squares / (count - 1) / count);
    return LossCheck{mean, meanOf(after),
                     std::abs(meanOf(after) - mean) <= std::max(negligibleShare * mean, chance)};
}

} // namespace stepscope
