#pragma once

#include "core/ingest/recording.h"
#include "core/launch/exit_result.h"
#include "core/launch/progress.h"

#include <functional>

namespace stepscope {

using ProgressListener = std::function<void(const Progress&)>;

/// Runs the children of one recording, one after another, and samples the machine meanwhile. While it
/// lives, SIGINT and SIGTERM cancel the run instead of ending this process, so a process has one at a time.
/// No descendant outlives this process, except what the user's own command leaves running as it ends.
class Supervisor {
public:
    /// `listener` is called from within run(), whenever the progress changes.
    explicit Supervisor(Recording& recording, ProgressListener listener = {});
    ~Supervisor();
    Supervisor(const Supervisor&) = delete;
    Supervisor& operator=(const Supervisor&) = delete;

    /// Waits for the child, which finds the journal folder in $STEPSCOPE_JOURNAL_DIR. After a cancel it
    /// starts nothing and returns Cancelled.
    ExitResult run(ChildCommand command);
    /// The same, but for the --kernels modes `cupti` and `cupti-all` the CUDA driver loads our collector into
    /// the child's processes. Where it cannot, the journal says why and the profiler's window is used.
    ExitResult runTraining(ChildCommand command, const std::string& kernelsMode);

    /// As of the last child's end.
    [[nodiscard]] const Progress& progress() const;

    /// Stops sampling and finishes the recording with this outcome. A zip of its journals is left at
    /// `archive`, if one is given.
    Run finish(const ExitResult& outcome, const std::filesystem::path& archive = {});
    /// Stops sampling and removes the recording.
    void discard();

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace stepscope
