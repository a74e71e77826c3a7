#pragma once

#include <csignal>

// A guardian is a small process between the launcher and its child. As a subreaper it adopts all orphaned
// descendants, and it kills them all when the launcher exits, however that happens.
namespace stepscope {

/// Prepared before the fork.
struct GuardianPlan {
    char* const* arguments = nullptr;
    char* const* environment = nullptr;
    int lifeline = -1; ///< A pipe that only the launcher can write to. End-of-file means kill the child.
    int reports = -1;  ///< The pipe for GuardianReports.
    int output = -1;   ///< For both output streams; without it the child keeps the standard ones.
    bool ownGroup = true;
    bool ignoreInterrupt = false;
    bool sparesDescendants = false; ///< Leave alone what the child left running when it ended.
    sigset_t signalMask{};
};

struct GuardianReport {
    enum Kind { Started, StartFailed, Ended };

    Kind kind = Started;
    int value = 0; ///< The process id, errno, or the status from waitpid.
};

/// Call in a forked process with all signals blocked.
[[noreturn]] void runGuardian(const GuardianPlan& plan);

/// Ends and reaps the calling process's descendants, which first get a second to tidy up.
void endDescendants();
/// The same for those that are still in this process group and not under nohup.
void endAttachedDescendants(int group);

} // namespace stepscope
