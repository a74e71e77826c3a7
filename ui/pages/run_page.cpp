#include "ui/pages/run_page.h"

namespace stepscope::ui {

RunPage::RunPage(Workspace& workspace) : workspace_(workspace) {
    message_->setObjectName("Empty state");
    message_->setAlignment(Qt::AlignCenter);
    message_->setMargin(48);
    layers_->addWidget(message_);
    connect(&workspace, &Workspace::runsChanged, this, [this] {
        stale_ = true;
        if (isVisible()) {
            catchUp();
        }
    });
}

void RunPage::setContent(QWidget* content) {
    layers_->addWidget(content);
}

void RunPage::showMessage(const QString& message) {
    message_->setText(message);
    layers_->setCurrentWidget(message_);
}

void RunPage::offerRunsIn(QComboBox* choice) const {
    QStringList labels;
    for (const ShownRun& run : set().runs) {
        labels << shortened(qt(run.label), 40);
    }
    setChoices(choice, labels);
    choice->setVisible(labels.size() > 1);
}

void RunPage::catchUp() {
    if (!std::exchange(stale_, false)) {
        return;
    }
    shown_ = workspace_.sharedRuns();
    if (shown_->runs.empty()) {
        showMessage("Tick a run on the left to see it here. Tick two or more to compare them.");
    } else {
        layers_->setCurrentIndex(1);
    }
    refresh();
}

void RunPage::showEvent(QShowEvent* /*event*/) {
    catchUp();
}

} // namespace stepscope::ui
