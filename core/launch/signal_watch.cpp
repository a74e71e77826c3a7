#include "core/launch/signal_watch.h"

#include <atomic>
#include <cerrno>
#include <fcntl.h>
#include <unistd.h>

namespace stepscope {
namespace {

std::atomic<int> signalQueue = -1;

void queueSignal(int number, siginfo_t* origin, void* /*context*/) {
    const int savedError = errno;
    const CaughtSignal caught{number, origin->si_code == SI_KERNEL};
    [[maybe_unused]] const ssize_t written = write(signalQueue, &caught, sizeof caught);
    errno = savedError;
}

} // namespace

SignalWatch::SignalWatch() {
    fcntl(queue_.writer.number(), F_SETFL, O_NONBLOCK);
    signalQueue = queue_.writer.number();
    struct sigaction queueing {};
    queueing.sa_sigaction = queueSignal;
    queueing.sa_flags = SA_SIGINFO | SA_RESTART;
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
        sigaction(number, nullptr, &previous_[number]);
        if (number == SIGINT || previous_[number].sa_handler != SIG_IGN) {
            sigaction(number, &queueing, nullptr);
        }
    }
}

SignalWatch::~SignalWatch() {
    for (const auto& [number, action] : previous_) {
        sigaction(number, &action, nullptr);
    }
    signalQueue = -1;
}

std::optional<CaughtSignal> SignalWatch::next() const {
    for (CaughtSignal caught; read(descriptor(), &caught, sizeof caught) == sizeof caught;) {
        if (caught.number != SIGINT || !caught.fromTerminal || !interruptWasIgnored()) {
            return caught;
        }
    }
    return std::nullopt;
}

bool SignalWatch::interruptWasIgnored() const {
    return previous_.at(SIGINT).sa_handler == SIG_IGN;
}

} // namespace stepscope
