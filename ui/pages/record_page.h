#pragma once

#include "ui/models/job_queue.h"
#include "ui/widgets/controls.h"

#include <QSpinBox>

namespace stepscope::ui {

/// A recorded command that is offered for review.
struct ScriptOffer {
    QString command;
    QString folder; ///< Empty, like the host, to leave the page's own.
    QString host;
    QStringList changes;
};

/// Starts the user's own training command under the recorder.
class RecordPage : public QWidget {
public:
    enum class Purpose { Record, Tune };

    RecordPage(JobQueue& jobs, Purpose purpose);

    Handler onStart;

    void offer(const ScriptOffer& offer);

private:
    void chooseScript();
    /// Throws UsageError.
    [[nodiscard]] JobRequest request() const;
    void preview();
    void start();

    JobQueue& jobs_;
    bool tunes_;
    QLineEdit* command_ = makeField("Training command", "python train.py --your --flags");
    QLineEdit* folder_ = makeField("Working folder", "Where the command runs");
    QLineEdit* host_ = makeField("Host", "This machine, or a host that ssh reaches: user@gpu-box");
    QLineEdit* name_ = makeField("Recording name", "Made from the script's name");
    QSpinBox* steps_ = new QSpinBox;
    QCheckBox* kernels_ = makeSwitch("Capture kernels for a few steps", [] {});
    QLineEdit* changes_ =
        makeField("Changes to apply", "Made from outside, such as: loader_workers=4 precision=bf16");
    QSpinBox* budget_ = new QSpinBox;
    QComboBox* allowed_ = makeChoice("Learning may change by",
                                     {"precision", "rounding", "identical", "draws"}, [this] { preview(); });
    QLabel* preview_ = makeParagraph();
    QLabel* problem_ = makeParagraph({}, "error");
};

} // namespace stepscope::ui
