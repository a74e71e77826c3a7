#pragma once

#include "ui/charts/timeline_search.h"
#include "ui/pages/range_pane.h"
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
    void layOutRows();
    void arrange();
    void offerChoices(bool newRuns);
    void request(const TimelinePlace& place);
    void goToRequestedPlace();
    void goToKernel(std::size_t run, std::optional<int> rank, const std::string& name, Nanos from);
    void goToNextMatch();
    void search(std::vector<SearchScope> scopes, std::size_t first);
    void showRanges(std::optional<std::pair<std::size_t, int>> first);
    void describePick();

    TimelineView* view_ = new TimelineView;
    RichText* details_ = new RichText("Details");
    RangePane* rangePane_ = new RangePane;
    QLineEdit* search_;
    QComboBox* rows_;
    QComboBox* rank_;
    QCheckBox* operators_;
    QCheckBox* runtimeCalls_;
    QSpinBox* alignment_ = new QSpinBox;
    bool rowsChosen_ = false; ///< By the reader, after which the number of GPUs no longer decides.
    std::string wholeName_;   ///< While the search field holds this, only that very name matches.
    std::optional<std::pair<std::filesystem::path, TimelinePlace>> requested_;
    Background loader_;
    Background finder_;
};

} // namespace stepscope::ui
