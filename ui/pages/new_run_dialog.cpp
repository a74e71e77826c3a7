#include "ui/pages/new_run_dialog.h"

#include "ui/pages/estimate_page.h"
#include "ui/pages/sweep_page.h"

#include <QStackedWidget>

namespace stepscope::ui {

NewRunDialog::NewRunDialog(JobQueue& jobs, Workspace& workspace, QWidget* parent)
    : QDialog(parent), finetune_(new FinetunePage(jobs)),
      record_(new RecordPage(jobs, RecordPage::Purpose::Record)),
      tune_(new RecordPage(jobs, RecordPage::Purpose::Tune)) {
    nameWidget(this, "New run dialog");
    setWindowTitle("New run");
    auto* sweep = new SweepPage(jobs, workspace.library());
    auto* pages = new QStackedWidget;
    for (const auto& [title, page] : {std::pair<const char*, QWidget*>{"Fine-tune", finetune_},
                                      {"Record a script", record_},
                                      {"Tune a script", tune_},
                                      {"Sweep", sweep},
                                      {"Estimate", new EstimatePage}}) {
        nameWidget(page, QString(title) + " page");
        tabs_->addTab(title);
        pages->addWidget(page);
    }
    nameWidget(tabs_, "Kind of run");
    tabs_->setDrawBase(false);
    tabs_->setExpanding(false);
    connect(tabs_, &QTabBar::currentChanged, pages, &QStackedWidget::setCurrentIndex);
    setLayout(columnOf({makeFrame(rowOf({tabs_, Stretch{}, makeButton("Close", [this] { reject(); })}), "bar",
                                  {4, 0, 12, 0}),
                        pages},
                       0));
    resize(800, 640);

    finetune_->onStart = [this, &workspace](const std::optional<std::filesystem::path>& baseline) {
        if (baseline) {
            workspace.setBaseline(*baseline);
        }
        accept();
    };
    finetune_->onRefused = [this] { turnTo(Finetune); };
    record_->onStart = tune_->onStart = [this] { accept(); };
    sweep->onCompare = [this, &workspace](const Paths& runs, const QString& remark) {
        workspace.show(runs);
        accept();
        onSweepCompared(remark);
    };
}

void NewRunDialog::present(std::optional<Page> page) {
    finetune_->present({});
    turnTo(page ? *page : tabs_->currentIndex());
}

void NewRunDialog::offerFinetune(const FinetuneOffer& offer) {
    turnTo(Finetune);
    finetune_->present(offer);
}

void NewRunDialog::offerScript(Page page, const ScriptOffer& offer) {
    (page == Tune ? tune_ : record_)->offer(offer);
    present(page);
}

void NewRunDialog::turnTo(int page) {
    tabs_->setCurrentIndex(page);
    show();
    raise();
    activateWindow();
    findChild<QStackedWidget*>()->currentWidget()->setFocus();
}

} // namespace stepscope::ui
