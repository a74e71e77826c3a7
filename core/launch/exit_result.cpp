#include "core/launch/exit_result.h"

#include "core/base/secrets.h"
#include "core/sampler/system_files.h"

#include <csignal>
#include <cstring>
#include <fmt/format.h>

namespace stepscope {
namespace {

constexpr int interruptedExitStatus = 128 + SIGINT;
constexpr int killedExitStatus = 128 + SIGKILL;

std::string lastPrintedLine(const std::string& output) {
    const auto lines = fieldsOf(output, "\r\n");
    return lines.empty() ? "" : " Its last output: " + std::string(lines.back().substr(0, 500));
}

std::string cancelMessage(int signal) {
    switch (signal) {
    case SIGTERM: return "Cancelled by SIGTERM.";
    case SIGHUP: return "Cancelled because the terminal closed.";
    default: return "Cancelled by the user.";
    }
}

std::string failureMessageOf(const ChildCommand& command, const ChildEnd& end, const ExitContext& seen) {
    if (end.startError != 0) {
        return fmt::format("Cannot run {}: {}.", command.arguments.front(), std::strerror(end.startError));
    }
    if (seen.outOfMemoryKill && end.exitStatus == killedExitStatus) {
        return command.label +
               " ran out of memory and the system killed it. Try a smaller batch or shorter sequences.";
    }
    // A launcher such as torchrun, or a DataLoader's parent, outlives the process that was killed.
    const std::string aside =
        seen.outOfMemoryKill ? " The system ran out of memory and killed a process." : "";
    if (!seen.failureMessage.empty()) {
        return seen.failureMessage + aside;
    }
    if (end.signal == SIGKILL) {
        return command.label + " was killed (signal 9).";
    }
    const std::string how =
        end.signal != 0 ? fmt::format("was ended by signal {} ({})", end.signal, strsignal(end.signal))
                        : fmt::format("exited with status {}", end.exitStatus);
    return fmt::format("{} {}.{}{}", command.label, how, aside, lastPrintedLine(end.output));
}

} // namespace

ExitResult exitResultOf(const ChildCommand& command, const ChildEnd& end, const ExitContext& context) {
    ExitResult outcome{.exitStatus = end.exitStatus, .started = end.startError == 0};
    if (context.cancelSignal != 0 || end.exitStatus == interruptedExitStatus) {
        outcome.status = RunStatus::Cancelled;
        outcome.message = cancelMessage(context.cancelSignal);
        outcome.exitStatus = command.isUserCommand ? end.exitStatus : interruptedExitStatus;
    } else if (end.exitStatus != 0) {
        outcome.status = RunStatus::Failed;
        outcome.outOfMemory = context.outOfMemoryKill || context.reportsOutOfMemory;
        outcome.message = maskSecrets(failureMessageOf(command, end, context));
    }
    return outcome;
}

} // namespace stepscope
