#pragma once

#include "core/ingest/recording.h"
#include "core/launch/child_command.h"
#include "core/launch/progress.h"

#include <functional>

namespace stepscope {

/// How a child ended.
struct Outcome {
    RunStatus status = RunStatus::Complete; ///< Complete, Cancelled or Failed.
    std::string message; ///< Why it is not complete, in the child's own `end` record's words if it left one.
    int exitStatus = 0;  ///< As a shell gives it: 128 plus the signal, or 127 for a missing program.
    std::string output;  ///< The end of what it printed, where that was captured.
};

using ProgressListener = std::function<void(const Progress&)>;

/// Runs the children of one recording, one after another, and samples the machine meanwhile. While it
/// lives, SIGINT and SIGTERM cancel the run instead of ending this process, so a process has one at a time.
/// No descendant outlives this process's death.
class Supervisor {
public:
    /// `listener` is called from within run(), whenever the progress changes.
    explicit Supervisor(Recording& recording, ProgressListener listener = {});
    ~Supervisor();
    Supervisor(const Supervisor&) = delete;
    Supervisor& operator=(const Supervisor&) = delete;

    /// Waits for the child, which finds the journal folder in $STEPSCOPE_JOURNAL_DIR. After a cancel it
    /// starts nothing and returns Cancelled.
    Outcome run(ChildCommand command);

    /// As of the last child's end.
    [[nodiscard]] const Progress& progress() const;

    /// Stops sampling and finishes the recording with this outcome.
    Run finish(const Outcome& outcome);
    /// Stops sampling and removes the recording.
    void discard();

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace stepscope
