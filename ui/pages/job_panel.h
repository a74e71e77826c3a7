#pragma once

#include "ui/models/job_queue.h"
#include "ui/widgets/controls.h"

#include <QPlainTextEdit>
#include <QProgressBar>

namespace stepscope::ui {

/// The running job's name, its progress and the time left.
class JobProgress : public QWidget {
public:
    explicit JobProgress(JobQueue& jobs);

private:
    void refresh();

    JobQueue& jobs_;
    QLabel* text_ = makeLabel();
    QProgressBar* bar_ = new QProgressBar;
};

/// Under the pages: the job's progress, the queue behind it, and what it prints.
class JobPanel : public QFrame {
public:
    explicit JobPanel(JobQueue& jobs);

private:
    void refresh();
    void append(const QString& text);

    JobQueue& jobs_;
    QPlainTextEdit* output_ = new QPlainTextEdit;
    QLabel* queue_ = makeParagraph();
    QPushButton* cancel_;
    QPushButton* cancelAll_;
    QPushButton* hide_;
    bool returnPending_ = false;
};

} // namespace stepscope::ui
