#pragma once

#include "core/launch/supervisor.h"
#include "core/library/library.h"
#include "core/spec/finetune_spec.h"

namespace stepscope {

struct RecordRequest {
    std::vector<std::string> command;
    std::optional<std::int64_t> stepLimit;
    std::string kernels = "window";
    bool omitsSource = false;
    std::string host;                 ///< HOST or HOST:FOLDER; empty for this machine.
    std::vector<std::string> applied; ///< KEY=VALUE, as appliedChanges gives them.
    std::string trial; ///< For the tuner: JSON that stepscope/trial reads. It contains the command's writes.
};

/// Training that produces a run file.
struct Job {
    std::variant<FinetuneSpec, RecordRequest> work;
    std::vector<Change> changes;
};

using LineListener = std::function<void(const std::string&)>;

struct JobResult {
    ExitResult outcome;
    Run run;
    bool isSaved = true;
    bool isStillRemote = false; ///< The connection ended first.
    std::string problem;        ///< Why a script's run is not saved, or has no steps.
};

/// The work with its changes made. Throws UsageError for a change that the work has no option for.
std::variant<FinetuneSpec, RecordRequest> changedWork(const Job& job);

/// What its run keeps as RunInfo::source.
std::string commandLineOf(const Job& job);

/// Throws Error where the job is refused, and then leaves no run. A process runs one at a time.
JobResult runJob(const Job& job, const Destination& destination, const ProgressListener& listener = {});

} // namespace stepscope
