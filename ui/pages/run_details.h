#pragma once

#include "ui/charts/chart_views.h"
#include "ui/widgets/metric_tile.h"

namespace stepscope::ui {

/// What a run's row expands to: all its figures, its charts at full size and its longest kernels.
class RunDetails : public QWidget {
public:
    RunDetails(ChartLinks& links, QWidget* parent);

    void showRun(const RunSet& set, const RunRows& rows, std::size_t run);
    [[nodiscard]] QWidgetList tabStops() const { return {utilisation_, steps_}; }

private:
    QLabel* identity_ = makeParagraph();
    QBoxLayout* figures_ = rowOf({}, 6);
    std::vector<MetricTile*> tiles_;
    SeriesView* utilisation_;
    SeriesView* steps_;
    BarView* kernels_ = new BarView("Time by name");
};

} // namespace stepscope::ui
