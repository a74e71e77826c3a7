#include "ui/pages/job_panel.h"

#include "ui/models/text.h"

#include <QRegularExpression>
#include <QScrollBar>

namespace stepscope::ui {

JobPanel::JobPanel(JobQueue& jobs)
    : jobs_(jobs), cancel_(makeButton("Cancel job", [&jobs] { jobs.cancel(jobs.currentId()); })),
      cancelAll_(makeButton("Cancel all", [&jobs] { jobs.cancelAll(); })), hide_(makeButton("Hide", [this] {
          unfold_->setChecked(false);
          hide();
      })) {
    nameWidget(this, "Job");
    setProperty("role", "side");
    text_->setObjectName("Job progress");
    text_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    queue_->setObjectName("Job queue");
    nameWidget(bar_, "Steps done");
    bar_->setTextVisible(false);
    bar_->setFixedWidth(140);
    nameWidget(output_, "Job output");
    output_->setReadOnly(true);
    output_->setMaximumBlockCount(5000);
    QFont mono("DejaVu Sans Mono");
    mono.setStyleHint(QFont::Monospace);
    mono.setPixelSize(12);
    output_->setFont(mono);
    output_->setFixedHeight(150);
    output_->hide();
    unfold_->setCheckable(true);
    connect(unfold_, &QPushButton::toggled, output_, &QWidget::setVisible);
    cancel_->setToolTip("Ends the job and keeps its steps. If a script ignores it, click twice more.");
    QBoxLayout* top = rowOf({text_, queue_, bar_, unfold_, cancel_, cancelAll_, hide_});
    top->setStretch(0, 1);
    setLayout(columnOf({top, output_}, 6));
    layout()->setContentsMargins(12, 4, 12, 4);
    refresh();
    hide();
    connect(&jobs, &JobQueue::changed, this, &JobPanel::refresh);
    connect(&jobs, &JobQueue::output, this, &JobPanel::append);
    connect(&jobs, &JobQueue::started, this, [this] {
        output_->clear();
        show();
    });
    connect(&jobs, &JobQueue::finished, this, [this](const JobResult& result) {
        if (!result.name.isEmpty()) {
            text_->setText(result.name + ": " + qt(labelOf(result.status)).toLower());
        }
        setVisible(jobs_.busy() || result.failed() || unfold_->isChecked());
    });
}

void JobPanel::showOutput() {
    unfold_->setChecked(true);
    show();
}

void JobPanel::refresh() {
    bar_->setVisible(jobs_.currentId() != 0);
    if (jobs_.currentId() != 0) {
        const Progress& progress = jobs_.progress();
        const QString state = progress == Progress{} ? "Starting" : qt(describe(progress));
        text_->setText(shortened(jobs_.currentName(), 40) + ": " +
                       (jobs_.cancelling() ? "Cancelling" : state));
        constexpr int full = 1000;
        bar_->setMaximum(full);
        bar_->setValue(
            progress.totalSteps > 0 ? static_cast<int>(full * progress.stepsDone / *progress.totalSteps) : 0);
    }
    const QStringList waiting = jobs_.waitingNames();
    constexpr qsizetype named = 20;
    setTextOrHide(queue_, waiting.isEmpty() ? "" : QString("%1 waiting").arg(waiting.size()));
    queue_->setToolTip(plainTooltip(waiting.mid(0, named).join('\n')));
    cancelAll_->setVisible(!waiting.isEmpty());
    cancel_->setVisible(jobs_.busy());
    hide_->setVisible(!jobs_.busy());
}

/// As a terminal would: a carriage return starts the line again, so a progress bar stays one line.
void JobPanel::append(const QString& text) {
    static const QRegularExpression escapes("\x1b\\[[0-9;?]*[A-Za-z]");
    constexpr qsizetype maxCharacters = 100'000;
    QScrollBar* scroll = output_->verticalScrollBar();
    const bool following = scroll->value() == scroll->maximum();
    QTextCursor cursor(output_->document());
    cursor.movePosition(QTextCursor::End);
    const QStringList pieces = text.right(maxCharacters).remove(escapes).split('\r');
    for (qsizetype index = 0; index < pieces.size(); ++index) {
        returnPending_ = returnPending_ || index > 0;
        if (pieces[index].isEmpty()) {
            continue;
        }
        if (std::exchange(returnPending_, false) && !pieces[index].startsWith('\n')) {
            cursor.movePosition(QTextCursor::StartOfBlock, QTextCursor::KeepAnchor);
        }
        cursor.insertText(pieces[index]);
    }
    if (following) {
        scroll->setValue(scroll->maximum());
    }
}

} // namespace stepscope::ui
