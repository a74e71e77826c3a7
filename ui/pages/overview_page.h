#pragma once

#include "ui/pages/run_grid.h"
#include "ui/pages/run_page.h"
#include "ui/widgets/rich_text.h"

namespace stepscope::ui {

/// The verdict, the runs side by side, and the findings.
class OverviewPage : public RunPage {
public:
    explicit OverviewPage(Workspace& workspace);

    /// For evidence that is on another page.
    std::function<void(const Focus&)> onFocusElsewhere;
    std::function<void(const ShownRun&, const Finding&)> onTryFix;
    std::function<void(std::size_t run, const Finding&)> onShowCode;

protected:
    void refresh() override;
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    /// A chart of all runs that a switch brings in.
    struct Extra {
        ChartKind kind = ChartKind::Loss;
        QCheckBox* wanted = nullptr;
        SeriesView* chart = nullptr; ///< Null unless it is wanted.
    };

    QLayout* makeChartTools();
    [[nodiscard]] ChartOptions chartOptions() const;
    void offerChartChoices();
    void refreshCharts();
    void showOverlay(SeriesView*& chart, QFrame* card, ChartKind kind, const ChartRow& charts);
    void chainTabStops();
    void revealLater(QWidget* widget);
    void refreshText();
    void followLink(const QUrl& link);
    void showEvidence(std::size_t run, const Focus& focus);

    ChartLinks links_;
    Paths shownPaths_;
    RunGrid* grid_ = new RunGrid(links_);
    QScrollArea* scroller_ = nullptr;
    RichText* verdict_ = new RichText("Verdict");
    BarView* waterfall_ = new BarView("Plan's waterfall");
    RichText* plan_ = new RichText("Plan");
    QFrame* planCard_ = makeFrame(columnOf({makeHeading("Plan"), waterfall_, plan_}, 2));
    RichText* findings_ = new RichText("Findings");
    RichText* reasons_ = new RichText("Gap and expected speed");
    QFrame* extrasCard_ = makeFrame(rowOf({}, 14));
    QFrame* stepsCard_ = makeFrame(rowOf({}));
    SeriesView* steps_ = nullptr;
    QComboBox* metric_ = nullptr;
    QComboBox* axis_ = nullptr;
    QComboBox* gpu_ = nullptr;
    QComboBox* source_ = nullptr;
    std::vector<Extra> extras_;
};

} // namespace stepscope::ui
