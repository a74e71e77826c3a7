#pragma once

#include "ui/charts/timeline_view.h"
#include "ui/pages/run_page.h"
#include "ui/widgets/rich_text.h"

#include <QSpinBox>

namespace stepscope::ui {

class TimelinePage : public RunPage {
public:
    explicit TimelinePage(Workspace& workspace);

protected:
    void refresh() override;

private:
    void place(const RunSet& runs, const std::vector<std::shared_ptr<RunTimeline>>& timelines);
    void arrange();
    void goToNextMatch();
    void describePick();

    TimelineView* view_ = new TimelineView;
    RichText* details_ = new RichText("Details");
    QLineEdit* search_;
    QComboBox* rank_;
    QCheckBox* operators_;
    QCheckBox* runtimeCalls_;
    QSpinBox* alignment_ = new QSpinBox;
    Background loader_;
    Background finder_;
};

} // namespace stepscope::ui
