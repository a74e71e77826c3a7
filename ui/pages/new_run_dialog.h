#pragma once

#include "ui/models/workspace.h"
#include "ui/pages/finetune_page.h"
#include "ui/pages/record_page.h"

#include <QDialog>
#include <QTabBar>

namespace stepscope::ui {

/// Every way to start work, a page each. It steps aside once there is a run to watch.
class NewRunDialog : public QDialog {
public:
    enum Page { Finetune, Record, Tune, Sweep, Estimate };

    NewRunDialog(JobQueue& jobs, Workspace& workspace, QWidget* parent);

    /// Receives what to say above a sweep's runs, which are ticked by then.
    std::function<void(const QString&)> onSweepCompared;

    /// Without a page, the one shown last.
    void present(std::optional<Page> page = {});
    void offerFinetune(const FinetuneOffer& offer);
    void offerScript(Page page, const ScriptOffer& offer);

private:
    void turnTo(int page);

    QTabBar* tabs_ = new QTabBar;
    FinetunePage* finetune_;
    RecordPage* record_;
    RecordPage* tune_;
};

} // namespace stepscope::ui
