#pragma once

#include "core/launch/pipe.h"

#include <csignal>
#include <map>
#include <optional>

namespace stepscope {

struct CaughtSignal {
    int number = 0;
    bool fromTerminal = false; ///< Then the whole foreground process group has had it.
};

/// While it lives, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are queued here instead of ending
/// the process. Those that were ignored stay so (nohup), except SIGINT, which is how a run is cancelled.
class SignalWatch {
public:
    SignalWatch();
    ~SignalWatch();
    SignalWatch(const SignalWatch&) = delete;
    SignalWatch& operator=(const SignalWatch&) = delete;

    /// Readable while a signal is queued.
    [[nodiscard]] int descriptor() const { return queue_.reader.number(); }
    [[nodiscard]] std::optional<CaughtSignal> next() const;
    /// Shells ignore SIGINT in a script's background jobs, which Ctrl-C must not cancel.
    [[nodiscard]] bool interruptWasIgnored() const;

private:
    Pipe queue_ = Pipe::open();
    std::map<int, struct sigaction> previous_;
};

} // namespace stepscope
