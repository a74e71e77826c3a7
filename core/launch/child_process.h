#pragma once

#include "core/base/time.h"
#include "core/launch/child_command.h"
#include "core/launch/pipe.h"

namespace stepscope {

struct ChildEnd {
    int exitStatus = 0; ///< As a shell gives it.
    int signal = 0;     ///< The one that ended it, if any.
    int startError = 0; ///< errno, where the program could not be started.
    std::string output; ///< The end of what it printed, where that was captured.
};

/// A running command. It and its descendants end with this object, or with this process, except what the
/// user's own command left running when it ended. The process must have no other children meanwhile.
class ChildProcess {
public:
    /// Throws Error where no process can be made; a missing program shows in the ChildEnd.
    explicit ChildProcess(const ChildCommand& command, bool ignoreInterrupt = false);
    ~ChildProcess();
    ChildProcess(const ChildProcess&) = delete;
    ChildProcess& operator=(const ChildProcess&) = delete;

    /// Returns whether it has ended. Returns early when it prints, or when `wakeDescriptor` is readable.
    bool wait(Nanos timeout, int wakeDescriptor = -1);
    /// Once wait() has returned true.
    [[nodiscard]] const ChildEnd& end() const { return end_; }

    /// Whether the terminal's Ctrl-C reaches it without our help.
    [[nodiscard]] bool sharesOurGroup() const { return sharesOurGroup_; }
    void signalChild(int signal) const;
    /// As a terminal would: to the child and those of its descendants that are in its process group.
    void signalGroup(int signal) const;
    /// Once it has ended: ends what it left running, except what was detached on purpose.
    void endAttached() const;
    void killAll() { lifeline_ = FileDescriptor(); }

private:
    bool readReports();
    void readOutput();
    void reapGuardian();

    bool sharesOurGroup_;
    int guardian_ = 0;
    int child_ = 0;
    bool endReported_ = false;
    FileDescriptor lifeline_;
    FileDescriptor reports_;
    FileDescriptor output_;
    ChildEnd end_;
};

/// Runs a command that is no part of a recording, and kills it after the timeout.
ChildEnd runToEnd(const ChildCommand& command, Nanos timeout);

} // namespace stepscope
