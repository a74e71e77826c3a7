#include "core/launch/supervisor.h"

#include "core/base/error.h"
#include "core/ingest/ingest.h"
#include "core/launch/kept_journals.h"
#include "core/launch/runtime.h"
#include "core/launch/signal_watch.h"
#include "core/sampler/machine.h"
#include "core/sampler/sampler.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <unistd.h>

namespace stepscope {
namespace {

constexpr Nanos progressPeriod = 100 * millisecond;
constexpr Nanos mirrorPeriod = 250 * millisecond;
/// Our own children are killed this long after a cancel. The third cancel within it kills any child at once,
/// unless it is a Ctrl-C for the user's own command.
constexpr Nanos cancelGracePeriod = 5 * second;
constexpr std::size_t cancelsToForceKill = 3;
/// A script that stops gracefully may finish a step or two first.
constexpr std::ptrdiff_t stepsToOutliveInterrupt = 3;

std::string collectorObstacle(const std::filesystem::path& collector) {
    if (const char* other = std::getenv("CUDA_INJECTION64_PATH"); other != nullptr && *other != '\0') {
        return "CUDA_INJECTION64_PATH already names another tool";
    }
    if (std::getenv("KINETO_USE_DAEMON") != nullptr) {
        return "with KINETO_USE_DAEMON set, PyTorch's profiler holds CUPTI";
    }
    return access(collector.c_str(), R_OK) == 0 ? "" : collector.string() + " is missing";
}

} // namespace

struct Supervisor::State {
    Recording& recording;
    ProgressListener listener;
    std::filesystem::path journalFolder = std::filesystem::absolute(recording.journalFolder());
    SignalWatch signals;
    std::optional<Sampler> sampler{journalFolder};
    ProgressReader reader{journalFolder};
    Progress progress;
    int cancelSignal = 0;
    bool onlyInterrupted = true;
    bool onlyFromTerminal = true;
    std::deque<Nanos> recentCancels;

    State(Recording& run, ProgressListener onProgress) : recording(run), listener(std::move(onProgress)) {}

    void followProgress() {
        if (Progress latest = reader.poll(); latest != progress) {
            progress = std::move(latest);
            if (listener) {
                listener(progress);
            }
        }
    }

    /// Returns whether the signal cancels the run. Schedulers warn of a job's end with SIGUSR1 or SIGUSR2,
    /// and scripts print their stacks on SIGQUIT, so those are only forwarded.
    bool noteCancel(const CaughtSignal& signal) {
        if (signal.number == SIGUSR1 || signal.number == SIGUSR2 || signal.number == SIGQUIT) {
            return false;
        }
        cancelSignal = cancelSignal != 0 ? cancelSignal : signal.number;
        onlyInterrupted = onlyInterrupted && signal.number == SIGINT;
        onlyFromTerminal = onlyFromTerminal && signal.fromTerminal;
        const Nanos now = monotonicNow();
        std::erase_if(recentCancels, [&](Nanos time) { return now - time > cancelGracePeriod; });
        recentCancels.push_back(now);
        return true;
    }

    void relay(const CaughtSignal& signal, ChildProcess& child, bool isUserCommand) {
        const bool isInterrupt = signal.number == SIGINT && !signals.interruptWasIgnored();
        const bool hasArrived =
            (isInterrupt || signal.number == SIGQUIT) && signal.fromTerminal && child.sharesOurGroup();
        const bool cancels = noteCancel(signal);
        if (hasArrived) {
            return;
        }
        if (!cancels) {
            child.signalChild(signal.number);
        } else if (recentCancels.size() >= cancelsToForceKill && !(isInterrupt && isUserCommand)) {
            child.killAll();
        } else {
            child.signalGroup(signal.number == SIGINT && !isInterrupt ? SIGTERM : signal.number);
        }
    }

    /// As after Ctrl-C in a debugger, or one that only skips an evaluation.
    [[nodiscard]] bool trainedOnAfterInterrupt() const {
        try {
            return std::ranges::any_of(readJournals(filesIn(journalFolder, 0)), [&](const Journal& journal) {
                return journal.host == hostName() &&
                       std::ranges::count_if(journal.steps, [&](const Step& step) {
                           return step.start > recentCancels.back();
                       }) >= stepsToOutliveInterrupt;
            });
        } catch (const Error&) {
            return false;
        }
    }

    ChildEnd superviseChild(const ChildCommand& command) {
        ChildProcess child(command, signals.interruptWasIgnored());
        Nanos lastProgress = 0;
        Nanos lastMirrored = 0;
        while (!child.wait(progressPeriod, signals.descriptor())) {
            while (const auto signal = signals.next()) {
                relay(*signal, child, command.isUserCommand);
            }
            const Nanos now = monotonicNow();
            if (!command.isUserCommand && cancelSignal != 0 &&
                now - recentCancels.front() > cancelGracePeriod) {
                child.killAll();
            }
            if (listener && now - lastProgress >= progressPeriod) {
                followProgress();
                lastProgress = now;
            }
            if (now - lastMirrored >= mirrorPeriod) {
                recording.updateMirror();
                lastMirrored = now;
            }
        }
        drainSignals();
        // After Ctrl-C its children have had it too, and may be saving their work.
        if (command.isUserCommand && (cancelSignal != 0 ? !onlyFromTerminal : child.end().signal != 0)) {
            child.endAttached();
        }
        return child.end();
    }

    void drainSignals() {
        while (const auto signal = signals.next()) {
            noteCancel(*signal);
        }
    }
};

Supervisor::Supervisor(Recording& recording, ProgressListener listener)
    : state_(std::make_unique<State>(recording, std::move(listener))) {}

Supervisor::~Supervisor() = default;

ExitResult Supervisor::run(ChildCommand command) {
    State& state = *state_;
    state.drainSignals();
    if (state.cancelSignal != 0) {
        return exitResultOf(command, {.exitStatus = 128 + state.cancelSignal},
                            {.cancelSignal = state.cancelSignal});
    }
    command.environment["STEPSCOPE_JOURNAL_DIR"] = state.journalFolder;
    const Machine machine;
    const std::int64_t killsBefore = machine.outOfMemoryKills();
    const ChildEnd end = state.superviseChild(command);
    if (command.isUserCommand && state.cancelSignal != 0 && state.onlyInterrupted &&
        state.trainedOnAfterInterrupt()) {
        state.cancelSignal = 0;
    }
    state.followProgress();
    return exitResultOf(command, end,
                        {.cancelSignal = state.cancelSignal,
                         .outOfMemoryKill = machine.outOfMemoryKills() > killsBefore,
                         .reportsOutOfMemory = state.reader.sawFact(FactKey::OutOfMemory),
                         .failureMessage = state.reader.failureMessage()});
}

ExitResult Supervisor::runTraining(ChildCommand command, const std::string& kernelsMode) {
    if (!kernelsMode.starts_with("cupti")) {
        return run(std::move(command));
    }
    JournalWriter& journal = state_->recording.journal();
    const std::filesystem::path collector = supportFolder() / "libstepscope-collector.so";
    if (const std::string obstacle = collectorObstacle(collector); !obstacle.empty()) {
        journal.note("collector_absent", "The CUPTI collector did not run: " + obstacle + ".");
        return run(std::move(command));
    }
    journal.fact(FactKey::Collector, kernelsMode);
    command.environment["CUDA_INJECTION64_PATH"] = command.environment["STEPSCOPE_COLLECTOR"] = collector;
    if (kernelsMode == "cupti-all") {
        command.environment["STEPSCOPE_CUPTI_SECONDS"] = "0";
    }
    return run(std::move(command));
}

const Progress& Supervisor::progress() const {
    return state_->progress;
}

Run Supervisor::finish(const ExitResult& outcome, const std::filesystem::path& archive) {
    state_->sampler.reset();
    if (outcome.outOfMemory) {
        state_->recording.journal().fact(FactKey::OutOfMemory, true);
    }
    KeptJournals journals(state_->recording.journalFolder(),
                          archive.empty() ? askedArchiveFor(state_->recording.runFile()) : archive);
    Run run = state_->recording.finish(outcome.status, outcome.message);
    journals.save();
    return run;
}

void Supervisor::discard() {
    state_->sampler.reset();
    state_->recording.discard();
}

} // namespace stepscope
