#include "core/import/logs/trainer_records.h"

#include "core/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace stepscope::logs {
namespace {

using Records = std::span<const TrainerRecord>;

std::string countText(double count) {
    return formatCount(std::llround(count));
}

/// Printed records have no step, but their epochs are in proportion.
void placeByEpoch(std::span<TrainerRecord> records, double lastStep) {
    const double epochs = records.back().epoch.value_or(0);
    for (TrainerRecord& record : records) {
        if (!record.step && record.epoch && epochs > 0 && *record.epoch <= epochs) {
            record.step = std::round(lastStep * *record.epoch / epochs);
        }
    }
}

/// train_loss times the step count is the sum of the losses since the last resume. So going back through the
/// logged losses until they make up that sum finds the resume. Empty where the losses cannot tell.
std::optional<double> resumeByLosses(Records records, double lastStep) {
    std::vector<std::pair<double, double>> losses;
    for (const TrainerRecord& record : records) {
        if (record.loss && record.step && *record.step <= lastStep &&
            (losses.empty() || *record.step > losses.back().first)) {
            losses.emplace_back(*record.step, *record.loss);
        }
    }
    const auto trainLoss = records.back().trainLoss;
    if (!trainLoss || losses.empty() ||
        std::ranges::any_of(losses, [](const auto& entry) { return entry.second < 0; })) {
        return std::nullopt;
    }
    const double tail = (lastStep - losses.back().first) * losses.back().second;
    const double rounding = 1e-4 * lastStep + 1e-3 * *trainLoss * lastStep;
    const double doubt = rounding + tail / 2;
    double left = *trainLoss * lastStep - tail;
    double total = 0;
    for (std::size_t index = 0; index < losses.size(); ++index) {
        total += losses[index].second * (losses[index].first - (index > 0 ? losses[index - 1].first : 0));
    }
    if (total < 20 * rounding || left > 1.02 * total + doubt) {
        return std::nullopt;
    }
    if (left >= 0.98 * total - doubt) {
        return 0;
    }
    if (*trainLoss == 0) {
        return lastStep;
    }
    for (std::size_t index = losses.size(); index-- > 0;) {
        const auto [step, loss] = losses[index];
        const double sum = loss * (step - (index > 0 ? losses[index - 1].first : 0));
        if (left <= std::min(doubt, sum / 2)) {
            return step;
        }
        if (left < sum - std::min(doubt, sum / 2)) {
            return std::round(step - left / loss);
        }
        left -= sum;
    }
    return 0;
}

double evalSecondsAfter(Records records, double step) {
    double total = 0;
    for (const TrainerRecord& record : records) {
        total += step == 0 || record.step > step ? record.evalSeconds.value_or(0) : 0;
    }
    return total;
}

double tokensUntil(Records records, double step) {
    double tokens = 0;
    for (const TrainerRecord& record : records) {
        tokens = record.step.value_or(step) <= step ? record.tokensSeen.value_or(tokens) : tokens;
    }
    return tokens;
}

/// The records end with the summary.
LoggedWork finishedWork(Records records, double lastStep, double maxSteps, Run& run) {
    const TrainerRecord& summary = records.back();
    const Records history = records.first(records.size() - 1);
    const double runtime = *summary.runtime;
    const double planned = summary.fitsPlan(maxSteps) || !summary.stepsPerSecond
                               ? maxSteps
                               : std::round(*summary.stepsPerSecond * runtime);
    // A state that was resumed after its end still holds the earlier summary.
    double earlierEnd = 0;
    for (const TrainerRecord& record : history) {
        earlierEnd = record.endsRun() ? std::min(record.step.value_or(0), lastStep) : earlierEnd;
    }
    const double resume = std::max(earlierEnd, resumeByLosses(records, lastStep).value_or(0));
    LoggedWork work{.steps = lastStep - resume,
                    .seconds = runtime,
                    .evalSeconds = evalSecondsAfter(history, resume),
                    .tokens =
                        tokensUntil(records, lastStep) - (resume > 0 ? tokensUntil(history, resume) : 0),
                    .plannedSteps = lastStep - resume};
    if (work.steps < 1 || work.evalSeconds >= runtime || runtime < 1e-5 * work.steps) {
        run.addNote(
            "no_runtime",
            fmt::format("train_runtime is {}, too short for the steps and evaluations in the log. The "
                        "run was resumed, and the file does not tell how many steps that time covers. "
                        "The console log's progress bar shows the speed.",
                        formatDuration(runtime)));
        return {.steps = lastStep};
    }
    // Before train_steps_per_second existed, train_samples_per_second counted steps.
    if (const double samples = summary.samplesPerSecond.value_or(0) * runtime;
        planned > 0 && (summary.stepsPerSecond || samples > 1.5 * planned)) {
        work.samplesPerStep = samples / planned;
    }
    run.addNote("reported_speed", "s/it is train_runtime over the steps, so it includes warm-up, evaluation "
                                  "and saves.");
    if (resume > 0) {
        run.addNote("resumed",
                    fmt::format("By its losses, the run was resumed at step {} of {}. train_runtime "
                                "covers only the steps since then, and so do these figures.",
                                countText(resume), countText(lastStep)));
    } else if (!resumeByLosses(records, lastStep)) {
        run.addNote("resume_unknown", "The log has no losses to check train_runtime against. If the run was "
                                      "resumed or stopped early, s/it may be too low.");
    }
    if (lastStep < 0.99 * maxSteps) {
        run.addNote("stopped_early",
                    fmt::format("Training stopped at step {} of {}. Trainer's own rates count the planned "
                                "steps, and these figures count those that ran.",
                                countText(lastStep), countText(maxSteps)));
    }
    return work;
}

/// Without a summary, only the runtime that goes with counted tokens gives a speed. It restarts on a resume.
LoggedWork unfinishedWork(Records records, double lastStep, double maxSteps, Run& run) {
    double steps = 0;
    double seconds = 0;
    TrainerRecord previous{.step = 0, .runtime = 0};
    for (const TrainerRecord& record : records) {
        if (record.runtime && record.step) {
            if (record.runtime > previous.runtime && record.step > previous.step) {
                steps += *record.step - *previous.step;
                seconds += *record.runtime - *previous.runtime;
            }
            previous = record;
        } else if (record.loss && record.step) {
            previous = {.step = record.step, .runtime = 1e18};
        }
    }
    LoggedWork work{.steps = lastStep, .plannedSteps = maxSteps};
    if (steps > 0) {
        work.seconds = seconds / steps * lastStep;
        work.evalSeconds = evalSecondsAfter(records, 0);
        run.addNote("reported_speed", "s/it comes from the train_runtime of each record, so it includes "
                                      "warm-up, evaluation and saves.");
    } else {
        run.addNote("no_runtime",
                    "This state has no train_runtime, as a checkpoint's seldom has, so its speed "
                    "is unknown. The console log and TensorBoard's event files show it.");
    }
    if (lastStep < maxSteps) {
        work.unfinished = fmt::format("step {} of {}", countText(lastStep), countText(maxSteps));
    }
    return work;
}

/// For a summary that comes without a count of steps.
double plannedStepsOf(const TrainerRecord& summary, Run& run) {
    const double rate = summary.stepsPerSecond.value_or(0);
    if (rate > 0 && rate < 0.025) {
        run.addNote("rounded_rate", fmt::format("The steps come from train_steps_per_second, which is "
                                                "rounded to {:g}. They and s/it may be off by {}.",
                                                rate, formatPercent(0.0005 / std::max(rate, 0.0005))));
    }
    return std::round(std::min(*summary.runtime * rate, 1e15));
}

/// The rate of samples gives away how many epochs were planned, where the summary has the size of one.
double shareDone(const TrainerRecord& summary) {
    if (!(summary.samplesInEpoch >= 1 && summary.epoch > 0)) {
        return 1;
    }
    const double planned = summary.samplesPerSecond.value_or(0) * *summary.runtime / *summary.samplesInEpoch;
    const bool stopped = std::abs(planned - std::round(planned)) < 0.02 && summary.epoch < 0.95 * planned;
    return stopped ? *summary.epoch / std::round(planned) : 1;
}

} // namespace

bool TrainerRecord::set(std::string_view key, double value) {
    using Field = std::optional<double> TrainerRecord::*;
    static constexpr auto fields = std::to_array<std::pair<std::string_view, Field>>({
        {"step", &TrainerRecord::step},
        {"global_step", &TrainerRecord::step},
        {"epoch", &TrainerRecord::epoch},
        {"loss", &TrainerRecord::loss},
        {"num_input_tokens_seen", &TrainerRecord::tokensSeen},
        {"train_samples", &TrainerRecord::samplesInEpoch},
        {"train_runtime", &TrainerRecord::runtime},
        {"train_loss", &TrainerRecord::trainLoss},
        {"train_steps_per_second", &TrainerRecord::stepsPerSecond},
        {"train_samples_per_second", &TrainerRecord::samplesPerSecond},
    });
    if (!(std::abs(value) < 1e15) || (value < 0 && !key.ends_with("loss"))) {
        return false;
    }
    if (key.starts_with("eval") && key.ends_with("_runtime")) {
        evalSeconds = evalSeconds.value_or(0) + value;
        return true;
    }
    const auto* field = std::ranges::find(fields, key, [](const auto& entry) { return entry.first; });
    if (field != fields.end()) {
        this->*field->second = value;
    }
    return field != fields.end();
}

bool TrainerRecord::endsRun() const {
    return runtime && (stepsPerSecond || samplesPerSecond || trainLoss || !(loss || tokensSeen));
}

bool TrainerRecord::fitsPlan(double steps) const {
    return runtime && stepsPerSecond && steps > 0 &&
           std::abs(*stepsPerSecond * *runtime - steps) <= 0.0006 * *runtime + 0.002 * steps;
}

void report(const LoggedWork& work, Run& run) {
    const auto whole = [](double count) { return std::int64_t{std::llround(std::min(count, 1e15))}; };
    run.setFact(FactKey::ReportedSteps, whole(work.steps));
    if (work.plannedSteps > 0) {
        run.setFact(FactKey::PlannedSteps, whole(std::max(work.plannedSteps, work.steps)));
    }
    if (work.seconds > 1e-6 && work.steps >= 1) {
        run.setFact(FactKey::ReportedStepSeconds, work.seconds / work.steps);
        if (work.evalSeconds > 0 && work.evalSeconds < work.seconds) {
            run.setFact(FactKey::ReportedEvalSeconds, work.evalSeconds);
        }
        if (work.samplesPerStep > 0.5) {
            run.setFact(FactKey::ReportedSamplesPerSecond, work.samplesPerStep * work.steps / work.seconds);
        }
        if (work.tokens > 0) {
            // Trainer may count padding here, so these are not compared as real tokens.
            run.setFact(FactKey::ReportedInputTokensPerSecond, work.tokens / work.seconds);
        }
    }
    if (!work.unfinished.empty()) {
        run.info.status = RunStatus::Interrupted;
        run.info.statusMessage = "The log ends before the run's planned end, at " + work.unfinished + ".";
    }
    run.addNote("log_limits", "Such a log holds no single step's time, and no phases, device, precision or "
                              "kernels. stepscope record --steps 30 -- python YOUR_SCRIPT measures them.");
}

Run runOfRecords(std::vector<TrainerRecord> records, double lastStep, double maxSteps) {
    Run run;
    run.setFact(FactKey::Framework, std::string("trainer"));
    const auto summary = std::find_if(records.rbegin(), records.rend(), std::mem_fn(&TrainerRecord::endsRun));
    const bool goesOn =
        std::any_of(records.rbegin(), summary, [](const auto& record) { return record.loss; });
    if (summary == records.rend() || goesOn) {
        report(unfinishedWork(records, lastStep, maxSteps, run), run);
        return run;
    }
    // What is evaluated after training is no part of its runtime.
    records.erase(summary.base(), records.end());
    const TrainerRecord& end = records.back();
    lastStep = end.step.value_or(lastStep);
    if (lastStep == 0) {
        maxSteps = plannedStepsOf(end, run);
        lastStep = std::round(maxSteps * shareDone(end));
    }
    if (lastStep == 0) {
        run.addNote("no_runtime",
                    "The log has train_runtime but no count of steps, so the speed is unknown.");
        report({}, run);
        return run;
    }
    placeByEpoch(records, lastStep);
    report(finishedWork(records, lastStep, maxSteps, run), run);
    return run;
}

} // namespace stepscope::logs
