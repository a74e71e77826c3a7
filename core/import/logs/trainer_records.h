#pragma once

#include "core/run/run.h"

// What Hugging Face's Trainer logs, whether to its state or to the console.
namespace stepscope::logs {

struct TrainerRecord {
    std::optional<double> step;
    std::optional<double> epoch;
    std::optional<double> loss; ///< The mean since the record before.
    std::optional<double> evalSeconds;
    std::optional<double> tokensSeen;
    std::optional<double> samplesInEpoch;
    std::optional<double> runtime; ///< Since this process began to train.
    /// The sum of this process's losses, over all steps including those before a resume.
    std::optional<double> trainLoss;
    /// Both divide the planned work by the runtime, however much of it was done.
    std::optional<double> stepsPerSecond;
    std::optional<double> samplesPerSecond;
    std::size_t line = 0;

    /// Takes a value under Trainer's name for it. False for a name of no interest.
    bool set(std::string_view key, double value);
    /// A Trainer that counts tokens puts the runtime in every record.
    [[nodiscard]] bool endsRun() const;
    /// Whether the rates are those of a plan of so many steps, as far as their rounding tells.
    [[nodiscard]] bool fitsPlan(double steps) const;
};

/// The work that a log covers.
struct LoggedWork {
    double steps = 0;
    double seconds = 0; ///< 0 where unknown.
    double evalSeconds = 0;
    double tokens = 0;
    double samplesPerStep = 0;
    double plannedSteps = 0;
    std::string unfinished; ///< How far a run got that did not finish.
};

/// A run without Steps, only with the facts whose keys start with "reported_".
void report(const LoggedWork& work, Run& run);

/// Checks the records against each other, for resumes and early stops. `lastStep` and `maxSteps` may be 0 for
/// unknown.
Run runOfRecords(std::vector<TrainerRecord> records, double lastStep, double maxSteps);

} // namespace stepscope::logs
