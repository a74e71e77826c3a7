#include "ui/models/job_queue.h"

#include "core/base/error.h"
#include "core/ingest/recording.h"
#include "core/jobs/finetune_job.h"
#include "core/jobs/sweep.h"
#include "core/launch/runtime.h"
#include "core/store/run_file.h"
#include "ui/models/command_words.h"
#include "ui/models/text.h"

#include <csignal>

namespace stepscope::ui {
namespace {

/// A script may catch Ctrl-C as often as it likes, so a repeated cancel terminates it.
void interrupt(const QProcess& process, bool again) {
    if (process.processId() > 0) {
        kill(static_cast<pid_t>(process.processId()), again ? SIGTERM : SIGINT);
    }
}

/// The program's last error message, for a failure that left no run file to read it from.
QString errorMessageIn(const QString& output) {
    const QString prefix = "stepscope: ";
    const QString text = output.trimmed();
    const qsizetype message = text.lastIndexOf(prefix);
    return message >= 0 ? text.mid(message + prefix.size()) : text.section('\n', -1);
}

} // namespace

JobRequest finetuneRequest(const FinetuneSpec& spec, const QString& name) {
    return {.command = "finetune",
            .arguments = toWords(toArguments(spec)),
            .name = name,
            .defaultName = qt(defaultFinetuneName(spec))};
}

JobQueue::JobQueue(Library library) : library_(std::move(library)) {
    process_.setProcessChannelMode(QProcess::MergedChannels);
    process_.setStandardInputFile(QProcess::nullDevice());
    connect(&process_, &QProcess::readyRead, this, &JobQueue::readOutput);
    connect(&process_, &QProcess::finished, this, &JobQueue::onExit);
    connect(&process_, &QProcess::errorOccurred, this, [this](QProcess::ProcessError error) {
        if (error == QProcess::FailedToStart) {
            finish(RunStatus::Failed, "Cannot start " + process_.program() + ": " + process_.errorString());
        }
    });
    poller_.setInterval(250);
    connect(&poller_, &QTimer::timeout, this, &JobQueue::poll);
}

JobQueue::~JobQueue() {
    process_.disconnect(this);
    constexpr int timeoutMilliseconds = 2000;
    for (int attempt = 0; attempt < 6 && process_.state() != QProcess::NotRunning; ++attempt) {
        interrupt(process_, attempt > 0);
        process_.waitForFinished(timeoutMilliseconds);
    }
}

int JobQueue::add(JobRequest request) {
    waiting_.emplace_back(++lastId_, std::move(request));
    QTimer::singleShot(0, this, &JobQueue::startNext);
    emit changed();
    return lastId_;
}

void JobQueue::cancel(int id) {
    if (current_ && current_->id == id) {
        interrupt(process_, std::exchange(cancelling_, true));
    } else if (std::erase_if(waiting_, [id](const auto& job) { return job.first == id; }) > 0) {
        emit finished({.id = id, .status = RunStatus::Cancelled});
    }
    emit changed();
}

void JobQueue::cancelAll() {
    while (!waiting_.empty()) {
        cancel(waiting_.back().first);
    }
    cancel(currentId());
}

QStringList JobQueue::waitingNames() const {
    QStringList names;
    for (const Destination& run : sweepRuns_) {
        names << qt(run.name);
    }
    for (const auto& [id, request] : waiting_) {
        names << (request.name.isEmpty() ? request.defaultName : request.name);
    }
    return names;
}

void JobQueue::startNext() {
    if (current_ || waiting_.empty()) {
        return;
    }
    const auto [id, request] = waiting_.front();
    waiting_.pop_front();
    current_ = JobResult{.id = id, .name = request.name.isEmpty() ? request.defaultName : request.name};
    cancelling_ = appeared_ = false;
    progress_ = {};
    outputTail_.clear();
    emit started();
    try {
        launch(request);
    } catch (const Error& error) {
        finish(RunStatus::Failed, error.what());
    }
    emit changed();
}

void JobQueue::launch(const JobRequest& request) {
    const auto program = siblingProgram("stepscope");
    if (!program) {
        throw Error("The stepscope program is not beside this one. Run ./run to build it.");
    }
    const QStringList arguments =
        request.sweep ? prepareSweep(*request.sweep)
                      : (request.command == "tune" ? prepareTuning(request) : prepareRun(request));
    QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
    environment.insert("STEPSCOPE_LIBRARY", qt(library_.folder().string()));
    // Python buffers output to a pipe, which would delay it in the job panel.
    environment.insert("PYTHONUNBUFFERED", "1");
    process_.setProcessEnvironment(environment);
    process_.setWorkingDirectory(request.folder);
    poller_.start();
    process_.start(qt(program->string()), arguments);
}

QStringList JobQueue::prepareRun(const JobRequest& request) {
    const Destination place =
        library_.destination(request.name.toStdString(), {}, request.defaultName.toStdString());
    current_->name = qt(place.name);
    current_->runFile = place.path;
    reader_ = std::make_unique<ProgressReader>(journalFolderOf(place.path));
    return QStringList{request.command, "--name=" + current_->name, "-o", qt(place.path.string())} +
           request.arguments;
}

QStringList JobQueue::prepareSweep(const SweepPlan& plan) {
    sweep_ = plan;
    sweep_->name = defaultSweepName(plan, library_);
    for (const TrialSlot& slot : trialSchedule(sweepTrial(*sweep_))) {
        const auto earlier = library_.find(slot.runName);
        if (!earlier || readRunHeader(*earlier).info.status != RunStatus::Complete) {
            sweepRuns_.push_back(earlier ? Destination{slot.runName, *earlier}
                                         : library_.destination(slot.runName, {}, {}));
        }
    }
    emit sweepAdvanced(*sweep_);
    return toWords(sweepArguments(*sweep_));
}

QStringList JobQueue::prepareTuning(const JobRequest& request) {
    const std::string name = current_->name.toStdString();
    tunedNames_ = {library_.unusedName(name + "-before"), library_.unusedName(name + "-after")};
    progress_.stage = "Tuning; the output has each trial";
    return QStringList{request.command, "--name=" + current_->name} + request.arguments;
}

void JobQueue::followSweep() {
    const auto running = std::ranges::find_if(sweepRuns_, [](const Destination& run) {
        std::error_code ignored;
        return std::filesystem::exists(journalFolderOf(run.path), ignored);
    });
    if (running != sweepRuns_.end()) {
        current_->name = qt(running->name);
        reader_ = std::make_unique<ProgressReader>(journalFolderOf(running->path));
        sweepRuns_.erase(sweepRuns_.begin(), std::next(running));
        emit sweepAdvanced(*sweep_);
        emit changed();
    }
}

void JobQueue::poll() {
    if (sweep_) {
        followSweep();
    } else if (current_ && !appeared_ && isRunFile(current_->runFile)) {
        appeared_ = true;
        emit runAppeared(current_->runFile);
    }
    if (const Progress now = reader_ ? reader_->poll() : progress_; now != progress_) {
        progress_ = now;
        emit changed();
    }
}

void JobQueue::readOutput() {
    constexpr qsizetype kept = 4000;
    const QString text = decoder_.decode(process_.readAll());
    outputTail_ = (outputTail_ + text).right(kept);
    emit output(text);
}

void JobQueue::onExit() {
    readOutput();
    poll();
    const bool clean = process_.exitStatus() == QProcess::NormalExit && process_.exitCode() == 0;
    if (current_ && isRunFile(current_->runFile)) {
        try {
            const RunInfo info = readRunHeader(current_->runFile).info;
            if (info.status != RunStatus::Running) {
                finish(info.status, qt(info.statusMessage));
                return;
            }
        } catch (const Error& error) {
            finish(RunStatus::Failed, error.what());
            return;
        }
    }
    if (cancelling_ || clean) {
        finish(cancelling_ ? RunStatus::Cancelled : RunStatus::Complete, {});
    } else if (process_.exitStatus() == QProcess::CrashExit) {
        finish(RunStatus::Interrupted, "The stepscope process was killed. The steps until then are saved.");
    } else {
        finish(RunStatus::Failed, errorMessageIn(outputTail_));
    }
}

void JobQueue::finish(RunStatus status, const QString& message) {
    poller_.stop();
    reader_.reset();
    sweepRuns_.clear();
    if (const auto sweep = std::exchange(sweep_, std::nullopt)) {
        current_->name = qt(sweep->name);
        emit sweepAdvanced(*sweep);
    }
    if (auto result = std::exchange(current_, std::nullopt)) {
        result->status = status;
        result->message = message;
        for (const std::string& name : std::exchange(tunedNames_, {})) {
            if (const auto path = library_.find(name)) {
                result->tuned.push_back(*path);
            }
        }
        emit finished(*result);
        emit changed();
    }
    QTimer::singleShot(0, this, &JobQueue::startNext);
}

} // namespace stepscope::ui
