#pragma once

#include "core/run/fact.h"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace stepscope {

/// How far a recording has come.
struct Progress {
    std::string stage; ///< The latest stage's text, or empty once a step has followed it.
    std::int64_t stepsDone = 0;
    std::optional<std::int64_t> totalSteps; ///< The smaller of the facts planned_steps and step_limit.
    std::optional<double> secondsPerStep;   ///< Over the latest steps.
    std::optional<double> secondsLeft;
    std::optional<double> loss;

    bool operator==(const Progress&) const = default;
};

/// One line for people: "Loading weights", or "Step 12 of 30, 175 ms a step, 3.15 s left".
std::string describe(const Progress& progress);

/// Follows a journal folder (see journalFolderOf), from any process. Each poll reads only what is new.
class ProgressReader {
public:
    explicit ProgressReader(std::filesystem::path journalFolder);
    ~ProgressReader();
    ProgressReader(const ProgressReader&) = delete;
    ProgressReader& operator=(const ProgressReader&) = delete;

    /// Never throws: before the folder exists, and after it has gone, nothing changes.
    Progress poll();

    /// The message of the first `end` record with status failed that a poll has read, or empty.
    [[nodiscard]] const std::string& failureMessage() const;
    [[nodiscard]] bool sawFact(const FactName& name) const;
    /// The text of the latest note with this code, or empty.
    [[nodiscard]] std::string note(const std::string& code) const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace stepscope
