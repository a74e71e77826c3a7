#include "core/launch/guardian.h"

#include "core/sampler/process_tree.h"
#include "core/sampler/system_files.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

namespace stepscope {
namespace {

constexpr int reapPauseMs = 10;
constexpr int gracePeriodMs = 1000;
/// A process stuck inside a driver outlasts even SIGKILL, and must not keep the run from being saved.
constexpr int killTimeoutMs = 10'000;

void tellLauncher(const GuardianPlan& plan, GuardianReport::Kind kind, int value) {
    const GuardianReport report{kind, value};
    [[maybe_unused]] const ssize_t written = write(plan.reports, &report, sizeof report);
}

void restoreSignals(const GuardianPlan& plan) {
    for (int number = 1; number < NSIG; ++number) {
        struct sigaction action {};
        sigaction(number, nullptr, &action);
        if (action.sa_handler != SIG_IGN || number == SIGPIPE || number == SIGXFSZ) {
            std::signal(number, SIG_DFL);
        }
    }
    if (plan.ignoreInterrupt) {
        std::signal(SIGINT, SIG_IGN);
    }
    sigprocmask(SIG_SETMASK, &plan.signalMask, nullptr);
}

[[noreturn]] void becomeChild(const GuardianPlan& plan, pid_t launcherGroup) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, plan.ownGroup ? 0 : launcherGroup);
    if (plan.output >= 0) {
        dup2(plan.output, STDOUT_FILENO);
        dup2(plan.output, STDERR_FILENO);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    }
    tellLauncher(plan, GuardianReport::Started, getpid());
    restoreSignals(plan);
    execvpe(plan.arguments[0], plan.arguments, plan.environment);
    tellLauncher(plan, GuardianReport::StartFailed, errno);
    _exit(1);
}

/// Otherwise the guardian would keep the recording's lock, the lifeline and the user's pipes open.
void closeInheritedDescriptors(const GuardianPlan& plan) {
    DIR* folder = opendir("/proc/self/fd");
    if (folder == nullptr) {
        return;
    }
    while (const dirent* entry = readdir(folder)) {
        const auto number = static_cast<int>(leadingInteger(entry->d_name).value_or(-1));
        if (number >= 0 && number != plan.lifeline && number != plan.reports && number != dirfd(folder)) {
            close(number);
        }
    }
    closedir(folder);
}

/// The child's status, or nothing if the lifeline ends first.
std::optional<int> waitForChild(pid_t child, int lifeline) {
    sigset_t childSignal;
    sigemptyset(&childSignal);
    sigaddset(&childSignal, SIGCHLD);
    std::array<pollfd, 2> events{
        {{lifeline, POLLIN, 0}, {signalfd(-1, &childSignal, SFD_NONBLOCK), POLLIN, 0}}};
    while (events[0].revents == 0) {
        signalfd_siginfo ignored{};
        [[maybe_unused]] const ssize_t size = read(events[1].fd, &ignored, sizeof ignored);
        int status = 0;
        for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended == child) {
                return status;
            }
        }
        poll(events.data(), events.size(), 1000);
    }
    return std::nullopt;
}

bool anyChildLeft() {
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    return ended == 0;
}

/// As nohup leaves a process.
bool ignoresHangUp(int process) {
    const std::string status = readSystemFile("/proc/" + std::to_string(process) + "/status");
    const auto ignored = std::strtoull(std::string(tableText(status, "SigIgn")).c_str(), nullptr, 16);
    return (ignored >> (SIGHUP - 1U) & 1U) != 0;
}

void killDescendants() {
    // In rounds, since one may fork between a scan and its signal.
    for (int waited = 0; waited < killTimeoutMs && anyChildLeft(); waited += reapPauseMs) {
        signalDescendants(getpid(), SIGKILL);
        poll(nullptr, 0, reapPauseMs);
    }
}

} // namespace

void endAttachedDescendants(int group) {
    const auto signalAttached = [&](int signal) {
        bool found = false;
        for (const ProcessInfo& process : ProcessTree(getpid()).scan()) {
            if (process.id != getpid() && process.group == group &&
                (!ignoresHangUp(process.id) || ignoresHangUp(getpid()))) {
                found = kill(process.id, signal) == 0 || found;
            }
        }
        return found;
    };
    signalAttached(SIGTERM);
    for (int waited = 0; waited < 2 * gracePeriodMs; waited += reapPauseMs) {
        if (!anyChildLeft() || !signalAttached(waited < gracePeriodMs ? 0 : SIGKILL)) {
            return;
        }
        poll(nullptr, 0, reapPauseMs);
    }
}

void endDescendants() {
    if (anyChildLeft()) {
        signalDescendants(getpid(), SIGTERM);
    }
    for (int waited = 0; waited < gracePeriodMs && anyChildLeft(); waited += reapPauseMs) {
        poll(nullptr, 0, reapPauseMs);
    }
    killDescendants();
}

void runGuardian(const GuardianPlan& plan) {
    // Its own group and name, so that it survives a kill of the launcher's.
    const pid_t launcherGroup = getpgrp();
    setpgid(0, 0);
    prctl(PR_SET_NAME, "run-guardian");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    std::signal(SIGCHLD, SIG_DFL);

    const pid_t child = fork();
    if (child == 0) {
        becomeChild(plan, launcherGroup);
    }
    if (child < 0) {
        tellLauncher(plan, GuardianReport::StartFailed, errno);
        _exit(1);
    }
    closeInheritedDescriptors(plan);
    const std::optional<int> status = waitForChild(child, plan.lifeline);
    if (!status) {
        killDescendants();
    } else if (!plan.sparesDescendants) {
        endDescendants();
    }
    tellLauncher(plan, GuardianReport::Ended, status.value_or(W_EXITCODE(0, SIGKILL)));
    _exit(0);
}

} // namespace stepscope
