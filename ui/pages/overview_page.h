#pragma once

#include "ui/pages/run_card.h"
#include "ui/pages/run_page.h"
#include "ui/widgets/rich_text.h"

#include <QGridLayout>

namespace stepscope::ui {

/// The verdict, the runs side by side, their kernels, and the findings.
class OverviewPage : public RunPage {
public:
    explicit OverviewPage(Workspace& workspace);

    /// For evidence that is on another page.
    std::function<void(const Focus&)> onFocusElsewhere;
    std::function<void(const ShownRun&, const Finding&)> onTryFix;

protected:
    void refresh() override;
    void resizeEvent(QResizeEvent* event) override;

private:
    QLayout* makeChartTools();
    [[nodiscard]] ChartOptions chartOptions() const;
    void offerChartChoices();
    void refreshCharts();
    void placeCards();
    void refreshText();
    void followLink(const QUrl& link);
    void showEvidence(std::size_t run, const Focus& focus);

    ChartLinks links_;
    Paths cardPaths_;
    std::size_t chartsInCard_ = 0;
    int cardColumns_ = 0;
    std::vector<RunCard*> cards_;
    QGridLayout* cardGrid_ = new QGridLayout;
    QScrollArea* scroller_ = nullptr;
    RichText* verdict_ = new RichText("Verdict");
    RichText* findings_ = new RichText("Findings");
    RichText* reasons_ = new RichText("Gap and expected speed");
    BarView* ranking_ = new BarView("Ranking");
    BarView* categories_ = new BarView("Time by category");
    BarView* topKernels_ = new BarView("Time by name");
    QComboBox* metric_ = nullptr;
    QComboBox* axis_ = nullptr;
    QComboBox* gpu_ = nullptr;
    QComboBox* source_ = nullptr;
    QCheckBox* memory_ = nullptr;
    QCheckBox* power_ = nullptr;
    QCheckBox* loss_ = nullptr;
};

} // namespace stepscope::ui
