#include "ui/pages/run_details.h"

#include "core/base/text.h"
#include "core/report/metrics.h"

namespace stepscope::ui {

RunDetails::RunDetails(ChartLinks& links, QWidget* parent)
    : QWidget(parent), utilisation_(new SeriesView(links, ChartKind::Utilisation, SeriesView::Form::Full)),
      steps_(new SeriesView(links, ChartKind::Steps, SeriesView::Form::Full)) {
    identity_->setFont(uiFont(12));
    QBoxLayout* charts = rowOf({columnOf({utilisation_, steps_, Stretch{}}, 4), kernels_}, 14);
    charts->setAlignment(kernels_, Qt::AlignTop);
    charts->setStretch(0, 3);
    charts->setStretch(1, 2);
    setLayout(columnOf({identity_, figures_, charts}));
    layout()->setContentsMargins(18, 4, 0, 10);
}

void RunDetails::showRun(const RunSet& set, const RunRows& rows, std::size_t run) {
    const ShownRun& shown = set.runs[run];
    nameWidget(this, "Details of " + qt(shown.name()));
    std::vector<std::string> facts{shown.name(), rows.captions[run].setup,
                                   shown.analysis().summary.steps.basis,
                                   stepscope::shortened(shown.whole().info.source, 200)};
    facts.erase(std::remove(facts.begin() + 1, facts.end(), shown.name()), facts.end());
    std::erase(facts, "");
    identity_->setText(qt(joined(facts, " · ")));
    std::size_t index = 0;
    for (const Metric& metric : metricsOf(shown.analysis())) {
        if (index == tiles_.size()) {
            figures_->addWidget(tiles_.emplace_back(new MetricTile), 1);
        }
        MetricTile* tile = tiles_[index++];
        tile->setMetric(
            qt(metric.label), metric.value,
            qt(metric.definition + (metric.value ? "" : "\nNot measured. " + metric.whyUnmeasured)));
        tile->setVisible(metric.headline || metric.value);
    }
    for (const auto& [view, series] :
         {std::pair{utilisation_, rows.utilisation[run]}, {steps_, rows.steps[run]}}) {
        view->setData(series, run);
        nameWidget(view, view->objectName() + ", in full");
        view->setVisible(series->hasValues());
    }
    BarData kernels = topKernelBars(set, run);
    kernels_->setVisible(!kernels.groups.empty());
    kernels_->setData(std::move(kernels));
}

} // namespace stepscope::ui
