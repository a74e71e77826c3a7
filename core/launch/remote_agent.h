#pragma once

#include "core/ingest/recording.h"
#include "core/launch/exit_result.h"
#include "core/launch/signal_watch.h"
#include "core/launch/ssh_connection.h"

#include <nlohmann/json_fwd.hpp>

namespace stepscope {

/// Our Python agent on another machine (stepscope/remote/agent.py has the protocol).
class RemoteAgent {
public:
    /// Connects, and copies the agent into the host's cache if it is not there. `python` is one more
    /// interpreter to try. Throws Error.
    RemoteAgent(std::string host, const std::string& python, bool withCollector);

    /// Each throws Error where the host refuses. `run` names the recording there, and `command` is agent.py's
    /// request.
    void start(const std::string& run, nlohmann::json command);
    void attach(const std::string& run);

    /// Copies the journals into the recording as they grow, and prints the command's output. Empty where the
    /// connection ends first. Signals go to a command that we started, and only stop the following of
    /// another.
    std::optional<ExitResult> follow(Recording& recording);
    /// Lets the host delete its copy.
    void release() const { connection_.send("release\n"); }

    /// Empty unless the collector was asked for.
    [[nodiscard]] std::optional<bool> collectorLoads() const { return collectorLoads_; }

private:
    void request(const nlohmann::json& message);
    /// These are empty, or false, once the connection has ended or the user has stopped waiting.
    bool receiveMore();
    std::optional<std::string> nextLine();
    std::string awaitLine();

    std::string host_;
    SignalWatch signals_;
    SshConnection connection_{host_};
    std::string received_;
    std::optional<bool> collectorLoads_;
    bool ownsCommand_ = false;
    int terminations_ = 0;
};

} // namespace stepscope
