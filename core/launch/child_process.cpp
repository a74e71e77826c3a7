#include "core/launch/child_process.h"

#include "core/base/error.h"
#include "core/journal/journal_writer.h"
#include "core/launch/guardian.h"
#include "core/sampler/process_tree.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t maxOutputBytes = 65'536;
constexpr int signalExitBase = 128;

bool hasControllingTerminal() {
    return FileDescriptor(open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)).number() >= 0;
}

std::vector<std::string> environmentFor(const ChildCommand& command) {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string name(*entry, std::strcspn(*entry, "="));
        if (!command.environment.contains(name) && std::ranges::count(command.unsetEnvironment, name) == 0) {
            entries.emplace_back(*entry);
        }
    }
    for (const auto& [name, value] : command.environment) {
        entries.emplace_back(name).append("=").append(value);
    }
    return entries;
}

std::vector<char*> pointersTo(std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
}

int forkGuardian(GuardianPlan plan) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &plan.signalMask);
    const pid_t guardian = fork();
    if (guardian == 0) {
        runGuardian(plan);
    }
    const int error = errno;
    pthread_sigmask(SIG_SETMASK, &plan.signalMask, nullptr);
    if (guardian < 0) {
        throw Error(std::string("Cannot start ") + plan.arguments[0] + ": " + std::strerror(error));
    }
    return guardian;
}

} // namespace

// Only the foreground process group may read a terminal, so the user's command stays in ours. Otherwise the
// child gets its own group, or it would receive our group's signals both directly and forwarded.
ChildProcess::ChildProcess(const ChildCommand& command, bool ignoreInterrupt)
    : sharesOurGroup_(command.isUserCommand && hasControllingTerminal()) {
    if (command.arguments.empty()) {
        throw UsageError("There is no command to run.");
    }
    std::vector<std::string> arguments = command.arguments;
    std::vector<std::string> environment = environmentFor(command);
    const std::vector<char*> argumentPointers = pointersTo(arguments);
    const std::vector<char*> environmentPointers = pointersTo(environment);
    Pipe lifeline = Pipe::open();
    Pipe reports = Pipe::open();
    Pipe output = command.isUserCommand ? Pipe() : Pipe::open();

    // If the guardian is killed, its orphans are reparented to us.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    guardian_ = forkGuardian({.arguments = argumentPointers.data(),
                              .environment = environmentPointers.data(),
                              .lifeline = lifeline.reader.number(),
                              .reports = reports.writer.number(),
                              .output = output.writer.number(),
                              .ownGroup = !sharesOurGroup_,
                              .ignoreInterrupt = ignoreInterrupt,
                              .sparesDescendants = command.isUserCommand});
    lifeline_ = std::move(lifeline.writer);
    reports_ = std::move(reports.reader);
    output_ = std::move(output.reader);
    reports.writer = FileDescriptor();
    while (child_ == 0 && !wait(second)) {
    }
}

ChildProcess::~ChildProcess() {
    killAll();
    while (!wait(second)) {
    }
}

bool ChildProcess::wait(Nanos timeout, int wakeDescriptor) {
    if (guardian_ == 0) {
        return true;
    }
    std::array<pollfd, 3> events{
        {{reports_.number(), POLLIN, 0}, {output_.number(), POLLIN, 0}, {wakeDescriptor, POLLIN, 0}}};
    poll(events.data(), events.size(), static_cast<int>(timeout / millisecond));
    const bool ended = !readReports();
    readOutput();
    if (ended) {
        reapGuardian();
    }
    return ended;
}

/// Returns false once the guardian has closed the pipe.
bool ChildProcess::readReports() {
    GuardianReport report;
    ssize_t size = 0;
    while ((size = read(reports_.number(), &report, sizeof report)) == sizeof report) {
        if (report.kind == GuardianReport::Started) {
            child_ = report.value;
        } else if (report.kind == GuardianReport::StartFailed) {
            end_.startError = report.value;
        } else {
            endReported_ = true;
            end_.signal = WIFSIGNALED(report.value) ? WTERMSIG(report.value) : 0;
            end_.exitStatus = WEXITSTATUS(report.value);
        }
    }
    return size != 0;
}

void ChildProcess::readOutput() {
    // One read, as large as the pipe: a loop would never end for a child that prints without pause.
    std::string chunk(output_.number() >= 0 ? maxOutputBytes : 0, '\0');
    const ssize_t size = read(output_.number(), chunk.data(), chunk.size());
    if (size == 0) {
        output_ = FileDescriptor();
    } else if (size > 0) {
        end_.output.append(chunk, 0, static_cast<std::size_t>(size));
        end_.output.erase(0, end_.output.size() - std::min(end_.output.size(), maxOutputBytes));
    }
}

void ChildProcess::reapGuardian() {
    waitpid(std::exchange(guardian_, 0), nullptr, 0);
    if (end_.startError != 0) {
        end_.exitStatus = end_.startError == ENOENT ? 127 : 126;
        return;
    }
    if (!endReported_) {
        end_.signal = SIGKILL;
        endDescendants();
    }
    if (end_.signal != 0) {
        end_.exitStatus = signalExitBase + end_.signal;
    }
}

void ChildProcess::signalChild(int signal) const {
    if (guardian_ != 0) {
        kill(child_, signal);
    }
}

void ChildProcess::signalGroup(int signal) const {
    if (const pid_t group = guardian_ != 0 ? getpgid(child_) : -1; group > 0) {
        signalDescendants(guardian_, signal, group);
    }
}

void ChildProcess::endAttached() const {
    if (child_ != 0) {
        endAttachedDescendants(sharesOurGroup_ ? getpgrp() : child_);
    }
}

ChildEnd runToEnd(const ChildCommand& command, Nanos timeout) {
    const Nanos deadline = monotonicNow() + timeout;
    ChildProcess child(command);
    while (!child.wait(100 * millisecond)) {
        if (monotonicNow() > deadline) {
            child.killAll();
        }
    }
    return child.end();
}

} // namespace stepscope
