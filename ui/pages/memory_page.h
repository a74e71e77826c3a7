#pragma once

#include "ui/pages/run_page.h"
#include "ui/widgets/rich_text.h"

#include <QGridLayout>

namespace stepscope::ui {

/// One step's memory of each run side by side, and what holds it at the peak.
class MemoryPage : public RunPage {
public:
    explicit MemoryPage(Workspace& workspace);

protected:
    void refresh() override;

private:
    QGridLayout* charts_ = new QGridLayout;
    RichText* legend_ = new RichText("Roles");
    RichText* totals_ = new RichText("Memory at the peak");
    RichText* holders_ = new RichText("Holders");
};

} // namespace stepscope::ui
