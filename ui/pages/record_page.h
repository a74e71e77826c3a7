#pragma once

#include "ui/models/job_queue.h"
#include "ui/widgets/controls.h"

#include <QSpinBox>

namespace stepscope::ui {

/// Starts the user's own training command under the recorder.
class RecordPage : public QWidget {
public:
    explicit RecordPage(JobQueue& jobs);

    Handler onStart;

    void setCommand(const QString& command);

private:
    void chooseScript();
    void start();

    JobQueue& jobs_;
    QLineEdit* command_ = makeField("Training command", "python train.py --your --flags");
    QLineEdit* folder_ = makeField("Working folder", "Where the command runs");
    QLineEdit* host_ = makeField("Host", "This machine, or a host that ssh reaches: user@gpu-box");
    QLineEdit* name_ = makeField("Recording name", "Made from the script's name");
    QSpinBox* steps_ = new QSpinBox;
    QCheckBox* kernels_ = makeSwitch("Capture kernels for a few steps", [] {});
    QLabel* problem_ = makeParagraph({}, "error");
};

} // namespace stepscope::ui
