#pragma once

#include "ui/models/job_queue.h"
#include "ui/widgets/controls.h"

#include <QPlainTextEdit>
#include <QProgressBar>

namespace stepscope::ui {

/// One line under the pages: the job's progress and the queue behind it. It unfolds to show what the job
/// prints, and goes away when the jobs have ended well.
class JobPanel : public QFrame {
public:
    explicit JobPanel(JobQueue& jobs);

    void showOutput();

private:
    void refresh();
    void append(const QString& text);

    JobQueue& jobs_;
    QLabel* text_ = makeLabel("No job has run yet.");
    QLabel* queue_ = makeLabel({}, "muted");
    QProgressBar* bar_ = new QProgressBar;
    QPlainTextEdit* output_ = new QPlainTextEdit;
    QPushButton* unfold_ = makeButton("Output", [] {});
    QPushButton* cancel_;
    QPushButton* cancelAll_;
    QPushButton* hide_;
    bool returnPending_ = false;
};

} // namespace stepscope::ui
