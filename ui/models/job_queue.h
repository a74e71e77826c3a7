#pragma once

#include "core/jobs/sweep_plan.h"
#include "core/launch/progress.h"
#include "core/library/library.h"

#include <QProcess>
#include <QStringDecoder>
#include <QTimer>

#include <deque>

namespace stepscope::ui {

/// One call of the `stepscope` program that makes a run, or a sweep of them.
struct JobRequest {
    QString command; ///< finetune, record or tune.
    QStringList arguments;
    QString name; ///< Empty for defaultName, made unique.
    QString defaultName;
    QString folder;                 ///< Where it runs; empty for ours.
    std::optional<SweepPlan> sweep; ///< In place of the command and its arguments.
};

JobRequest finetuneRequest(const FinetuneSpec& spec, const QString& name = {});

struct JobResult {
    int id = 0;
    QString name;
    std::filesystem::path runFile;
    RunStatus status = RunStatus::Complete;
    QString message;                          ///< Why it failed.
    std::vector<std::filesystem::path> tuned; ///< The runs before and after, as far as tuning saved them.

    [[nodiscard]] bool failed() const {
        return status == RunStatus::Failed || status == RunStatus::Interrupted;
    }
};

/// Runs jobs one after another, since two at once would slow each other. Training never runs in this process.
class JobQueue : public QObject {
    Q_OBJECT

public:
    explicit JobQueue(Library library);
    /// Cancels the job and gives it time to save its steps.
    ~JobQueue() override;

    /// Returns the job's id. It starts, or fails, no earlier than the next turn of the event loop.
    int add(JobRequest request);
    /// Cancels a running job, or drops a waiting one. A third call kills a script that ignores the first two.
    void cancel(int id);
    void cancelAll();

    [[nodiscard]] bool busy() const { return current_ || !waiting_.empty(); }
    /// 0 while no job runs.
    [[nodiscard]] int currentId() const { return current_ ? current_->id : 0; }
    [[nodiscard]] QString currentName() const { return current_ ? current_->name : QString(); }
    [[nodiscard]] QStringList waitingNames() const;
    [[nodiscard]] const Progress& progress() const { return progress_; }
    [[nodiscard]] bool cancelling() const { return cancelling_; }

signals:
    void changed();
    void started();
    void output(const QString& text);
    /// The run's file exists, so the run can be watched.
    void runAppeared(const std::filesystem::path& runFile);
    /// A sweep has begun, moved on to its next run, or ended.
    void sweepAdvanced(const stepscope::SweepPlan& plan);
    void finished(const stepscope::ui::JobResult& result);

private:
    void startNext();
    void launch(const JobRequest& request);
    QStringList prepareRun(const JobRequest& request);
    QStringList prepareSweep(const SweepPlan& plan);
    QStringList prepareTuning(const JobRequest& request);
    void followSweep();
    void poll();
    void readOutput();
    void onExit();
    void finish(RunStatus status, const QString& message);

    Library library_;
    std::deque<std::pair<int, JobRequest>> waiting_;
    std::optional<JobResult> current_;
    std::optional<SweepPlan> sweep_;
    std::deque<Destination> sweepRuns_; ///< Those that have not begun.
    std::vector<std::string> tunedNames_;
    int lastId_ = 0;
    bool cancelling_ = false;
    bool appeared_ = false;
    QProcess process_;
    QStringDecoder decoder_{QStringDecoder::Utf8};
    QString outputTail_;
    QTimer poller_;
    std::unique_ptr<ProgressReader> reader_;
    Progress progress_;
};

} // namespace stepscope::ui
