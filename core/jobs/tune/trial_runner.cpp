#include "core/jobs/tune/trial_runner.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/journal/journal_writer.h"
#include "core/run/steps.h"

#include <csignal>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stepscope {
namespace {

/// Set between runs. During one, its supervisor has the signals.
volatile std::sig_atomic_t wasInterrupted = 0;

/// Workers fill their queue while the proof runs, so the steps that drain it would flatter them.
std::int64_t stepsToDrainQueue(const Run& baseline, const std::vector<std::string>& changes) {
    double workers = baseline.observedNumber(SettingKey::LoaderWorkers).value_or(0);
    double batchesEach = 2;
    for (const ChangeText& change : parseChanges(changes)) {
        workers = change.key == "loader_workers" ? static_cast<double>(change.count(0)) : workers;
        batchesEach = change.key == "prefetch_factor" ? static_cast<double>(change.count(1)) : batchesEach;
    }
    return std::llround(workers * batchesEach /
                        std::max(1.0, baseline.observedNumber(SettingKey::GradAccum).value_or(1)));
}

std::optional<double> timedRate(const Run& run, const std::vector<std::string>& changes) {
    std::vector<double> times;
    for (const Step& step : firstRankSteps(run)) {
        if (step.role == StepRole::Clean || step.role == StepRole::AfterWindow) {
            times.push_back(toSeconds(step.duration));
        }
    }
    const auto draining = static_cast<std::size_t>(stepsToDrainQueue(run, changes));
    const double mean =
        meanOf(std::span(times).subspan(std::clamp(draining, times.size() / 4, times.size() / 2)));
    return times.size() >= 2 && mean > 0 ? std::optional(1 / mean) : std::nullopt;
}

std::string problemOf(const JobResult& result, const std::vector<std::string>& changes) {
    const Run& run = result.run;
    if (run.factOn(FactKey::TimedOut)) {
        return "It did not end within the budget.";
    }
    if (run.factOn(FactKey::OutOfMemory)) {
        return "It ran out of memory.";
    }
    if (result.outcome.status != RunStatus::Complete || !result.isSaved) {
        const auto output = std::ranges::find(run.notes, "trial_output", &Note::code);
        return "It failed: " +
               shortened(output != run.notes.end() ? output->text : result.outcome.message, 300);
    }
    if (!timedRate(run, changes)) {
        return run.steps.empty() ? result.problem
                                 : fmt::format("It ended after {} steps, and a trial needs {}.",
                                               stepCountOf(run), TrialRunner::proofSteps + 3);
    }
    return describeUnapplied(changes, run);
}

} // namespace

TrialRunner::TrialRunner(RecordRequest request, double budgetSeconds, bool mayBeUncontained)
    : request_(std::move(request)), budget_(budgetSeconds), mayBeUncontained_(mayBeUncontained),
      began_(monotonicNow()) {
    wasInterrupted = 0;
    for (const int number : {SIGINT, SIGTERM}) {
        earlierHandlers_[number] = std::signal(number, [](int) { wasInterrupted = 1; });
    }
    std::filesystem::create_directory(folder_.path() / "cache");
}

TrialRunner::~TrialRunner() {
    for (const auto& [number, handler] : earlierHandlers_) {
        std::signal(number, handler);
    }
}

double TrialRunner::secondsLeft() const {
    return budget_ - toSeconds(monotonicNow() - began_);
}

RecordRequest TrialRunner::requestFor(const std::vector<std::string>& changes, const Options& options) const {
    // The kernel window comes after ten timed steps.
    constexpr std::int64_t stepsWithWindow = 26;
    const double timedSeconds = std::clamp(budget_ / 100, 3.0, 20.0);
    const double rate = runs_.empty() ? 0 : runs_.front().stepsPerSecond.value_or(0);
    const auto precision = runs_.empty() ? std::nullopt : runs_.front().analysis.run.precision();
    const bool isCoarse = options.yardstick == Yardstick::LowerPrecision || precision == Precision::Tf32 ||
                          (precision && isHalf(*precision));
    const bool perturbs =
        options.yardstick == Yardstick::Rounded || options.yardstick == Yardstick::LowerPrecision;
    const bool halves =
        !(precision && isHalf(*precision)) && containsAny(joined(changes, " "), {"=bf16", "=fp16"});

    RecordRequest request = request_;
    request.applied = changes;
    request.kernels = options.capturesKernels ? "window" : "off";
    request.stepLimit = proofSteps +
                        (runs_.empty() ? 0 : 2 * stepsToDrainQueue(runs_.front().analysis.run, changes)) +
                        std::clamp<std::int64_t>(std::llround(timedSeconds * rate),
                                                 options.capturesKernels ? stepsWithWindow : 16, 2000);
    request.trial =
        nlohmann::json{{"proof_steps", proofSteps},
                       {"perturbation", perturbs ? std::exp2(isCoarse ? -8 : -23) : 0.0},
                       {"aligns_dropout", halves},
                       {"reseeds", options.yardstick == Yardstick::Reseeded},
                       {"seconds", budget_ / (options.capturesKernels ? 6 : 20)},
                       // Without a baseline there is nothing to tell, so it may overrun.
                       {"timeout_s",
                        runs_.empty() ? 1e9 : std::max(secondsLeft() - options.reserve, 2 * secondsPerRun_)},
                       {"cache", request.host.empty() ? (folder_.path() / "cache").string() : ""},
                       {"may_be_uncontained", mayBeUncontained_}}
            .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return request;
}

const TrialRun& TrialRunner::run(const std::vector<std::string>& changes, const Options& options) {
    if (wasInterrupted != 0 || (!runs_.empty() && secondsLeft() < secondsPerRun_ / 2)) {
        throw TuningOver{wasInterrupted != 0};
    }
    const Nanos start = monotonicNow();
    const std::filesystem::path file = folder_.path() / fmt::format("{}.stepscope", runs_.size());
    JobResult result = runJob({requestFor(changes, options)}, {"trial", file});
    if (result.outcome.status == RunStatus::Cancelled) {
        throw TuningOver{true};
    }
    secondsPerRun_ = runs_.empty() ? toSeconds(monotonicNow() - start) : secondsPerRun_;
    std::string problem = problemOf(result, changes);
    const auto rate = problem.empty() ? timedRate(result.run, changes) : std::nullopt;
    return runs_.emplace_back(TrialRun{file, analyse(std::move(result.run)), rate, std::move(problem)});
}

} // namespace stepscope
