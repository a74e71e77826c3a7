#pragma once

#include "core/launch/child_process.h"
#include "core/run/run.h"

namespace stepscope {

/// How a child ended.
struct ExitResult {
    RunStatus status = RunStatus::Complete; ///< Complete, Cancelled or Failed.
    std::string message; ///< Why it is not complete, in the child's own `end` record's words if it left one.
    int exitStatus = 0;  ///< As a shell gives it: 128 plus the signal, or 127 for a missing program.
    bool started = true; ///< False where the program could not be run at all.
    bool outOfMemory = false;
};

/// What the supervisor knows besides the exit status.
struct ExitContext {
    int cancelSignal = 0;
    bool outOfMemoryKill = false;    ///< The kernel killed some process for memory meanwhile.
    bool reportsOutOfMemory = false; ///< From the child's journal, like the message.
    std::string failureMessage;
};

ExitResult exitResultOf(const ChildCommand& command, const ChildEnd& end, const ExitContext& context);

} // namespace stepscope
