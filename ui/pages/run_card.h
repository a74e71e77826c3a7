#pragma once

#include "ui/charts/chart_views.h"
#include "ui/widgets/controls.h"

namespace stepscope::ui {

/// A large figure over its name. The tooltip defines it.
class MetricTile : public QWidget {
public:
    MetricTile();

    void setMetric(const QString& label, const std::optional<std::string>& value, const QString& tooltip);

private:
    QLabel* value_ = makeLabel();
    QLabel* label_ = makeLabel({}, "muted");
};

/// One run on the overview: its name, its headline figures and its charts.
class RunCard : public QFrame {
public:
    RunCard(ChartLinks& links, std::size_t run, std::size_t charts);

    void showRun(const RunSet& set, const std::vector<ChartRow>& rows);

private:
    std::size_t run_;
    QLabel* dot_ = makeLabel();
    QLabel* name_ = makeHeading({});
    QLabel* setup_;
    QLabel* speedup_ = makeLabel();
    std::vector<MetricTile*> tiles_;
    std::vector<SeriesView*> charts_;
};

} // namespace stepscope::ui
