#include "ui/pages/overview_page.h"

#include "core/jobs/try_fix.h"
#include "core/report/predictions.h"
#include "core/report/shared_text.h"
#include "ui/models/prose.h"

#include <QEvent>

namespace stepscope::ui {
namespace {

constexpr int cardSpacing = 8;

} // namespace

OverviewPage::OverviewPage(Workspace& workspace) : RunPage(workspace) {
    links_.onSelect = [&workspace](const std::vector<Span>& spans) { workspace.select(spans); };
    links_.onOpenDip = [&workspace](std::size_t run, const Dip& dip) {
        emit workspace.timelineRequested({run, dip.rank, dip.span, {}});
    };
    links_.onViewChanged = [this] { grid_->redrawAxes(); };
    grid_->onShowKernels = [this] { onFocusElsewhere({.view = Focus::View::Kernels}); };
    grid_->onWidgetsChanged = [this] { chainTabStops(); };
    for (RichText* text : {verdict_, findings_}) {
        connect(text, &RichText::anchorClicked, this, &OverviewPage::followLink);
    }
    QFrame* runs = makeFrame(columnOf({makeChartTools(), grid_}, 6), "card", {10, 8, 14, 8});
    QBoxLayout* beside = columnOf({stepsCard_, makeFrame(columnOf({reasons_, Stretch{}}, 0))}, cardSpacing);
    beside->setStretch(1, 1);
    QBoxLayout* below = rowOf({}, cardSpacing);
    QBoxLayout* advice = columnOf({planCard_, makeFrame(columnOf({findings_, Stretch{}}, 0))}, cardSpacing);
    advice->setStretch(1, 1);
    below->addLayout(advice, 1);
    below->addLayout(beside, 1);
    scroller_ = makeScrolling(
        columnOf({makeFrame(columnOf({verdict_})), runs, extrasCard_, below, Stretch{}}, cardSpacing));
    scroller_->setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
    scroller_->setFocusPolicy(Qt::ClickFocus);
    setContent(scroller_);
    for (QWidget* widget : QWidgetList{scroller_, runs, grid_}) {
        widget->installEventFilter(this);
    }
}

QLayout* OverviewPage::makeChartTools() {
    const auto redraw = [this] { refreshCharts(); };
    metric_ = makeChoice("Step chart shows", {"s/it", "samples/s", "tokens/s"}, redraw);
    const auto resetAndRedraw = [this] {
        links_.resetViews();
        refreshCharts();
    };
    axis_ = makeChoice("Horizontal axis", {"Time and step axes", "Time axis", "Step axis"}, resetAndRedraw);
    gpu_ = makeChoice("GPUs shown", {}, redraw);
    source_ = makeChoice("Utilisation covers", {"Captured steps", "Whole run"}, resetAndRedraw);
    QBoxLayout* tools = rowOf({metric_, axis_, gpu_, source_}, 6);
    for (const auto& [kind, name] :
         {std::pair{ChartKind::Memory, "Memory"}, {ChartKind::Power, "Power"}, {ChartKind::Loss, "Loss"}}) {
        const std::size_t index = extras_.size();
        extras_.push_back({kind, makeSwitch(name, [this, index] {
                               refreshCharts();
                               revealLater(extras_[index].chart);
                           })});
        tools->addWidget(extras_.back().wanted);
    }
    QLabel* hint = makeLabel("Click a dip · Ctrl+wheel zooms · Shift+drag selects", "muted");
    hint->setFont(uiFont(11));
    hint->setMinimumWidth(1);
    hint->setToolTip(
        plainTooltip("Click a dip to see it on the timeline, or go from dip to dip with comma and "
                     "full stop and press Enter.\nDrag to pan; 0 or a double-click shows everything "
                     "again. Right-click a chart to save it."));
    tools->addStretch(1);
    tools->addWidget(hint);
    return tools;
}

ChartOptions OverviewPage::chartOptions() const {
    return {.metric = static_cast<StepMetric>(metric_->currentIndex()),
            .axis = static_cast<AxisChoice>(axis_->currentIndex()),
            .gpu = std::max(gpu_->currentIndex(), 0) + ChartOptions::averageGpus,
            .wholeRun = source_->currentIndex() == 1};
}

void OverviewPage::offerChartChoices() {
    QStringList gpus;
    bool bothSources = false;
    for (const ShownRun& run : set().runs) {
        const Utilisation* view = chosenUtilisation(*run.loaded, chartOptions());
        for (auto line = static_cast<std::size_t>(gpus.size()); view != nullptr && line < view->lines.size();
             ++line) {
            gpus << qt(view->lines[line].label);
        }
        bothSources = bothSources || chosenUtilisation(*run.loaded, {}) !=
                                         chosenUtilisation(*run.loaded, {.wholeRun = true});
    }
    setChoices(gpu_, QStringList{"Mean of GPUs", "All GPUs"} + gpus);
    gpu_->setVisible(gpus.size() > 1);
    source_->setVisible(bothSources);
}

void OverviewPage::refresh() {
    const bool runsChanged = std::exchange(shownPaths_, set().paths()) != set().paths();
    if (runsChanged) {
        links_.resetViews();
    }
    if (!set().runs.empty()) {
        refreshText();
    }
    refreshCharts();
    for (std::size_t run = 0; runsChanged && run < set().runs.size(); ++run) {
        if (set().runs[run].whole().info.status == RunStatus::Running) {
            revealLater(&grid_->captionOf(run));
        }
    }
}

void OverviewPage::refreshCharts() {
    offerChartChoices();
    RunRows rows = runRows(set(), chartOptions());
    links_.setCharts(ChartKind::Utilisation, rows.utilisation);
    const bool overlaid = std::ranges::count_if(rows.steps, &SeriesData::hasValues) > 1;
    links_.setCharts(ChartKind::Steps, rows.steps);
    showOverlay(steps_, stepsCard_, ChartKind::Steps, overlaid ? rows.steps : ChartRow());
    stepsCard_->setVisible(overlaid);
    for (Extra& extra : extras_) {
        const ChartRow charts =
            extra.wanted->isChecked() ? chartsOf(set(), extra.kind, chartOptions()) : ChartRow();
        links_.setCharts(extra.kind, charts);
        showOverlay(extra.chart, extrasCard_, extra.kind, charts);
    }
    extrasCard_->setVisible(
        std::ranges::any_of(extras_, [](const Extra& extra) { return extra.chart != nullptr; }));
    grid_->showRuns(set(), std::move(rows));
    links_.showSelections(set());
}

void OverviewPage::showOverlay(SeriesView*& chart, QFrame* card, ChartKind kind, const ChartRow& charts) {
    if (charts.empty()) {
        delete std::exchange(chart, nullptr);
        return;
    }
    const bool isNew = chart == nullptr;
    if (isNew) {
        // In the order of the switches, whichever came first.
        const auto before = std::ranges::count_if(
            extras_, [kind](const Extra& extra) { return extra.chart != nullptr && extra.kind < kind; });
        chart = new SeriesView(links_, kind, SeriesView::Form::Full);
        qobject_cast<QBoxLayout*>(card->layout())
            ->insertWidget(static_cast<int>(before), chart, 1, Qt::AlignTop);
    }
    const auto first =
        std::ranges::find(charts, firstWithValues(charts), [](const auto& each) { return each.get(); });
    chart->setData(overlayOf(set(), charts), first == charts.end() ? 0 : first - charts.begin());
    if (isNew) {
        chainTabStops();
    }
}

/// Qt chains widgets in the order in which they were made, and charts come and go.
void OverviewPage::chainTabStops() {
    QWidgetList stops{verdict_, metric_, axis_, gpu_, source_};
    std::ranges::transform(extras_, std::back_inserter(stops), &Extra::wanted);
    stops << grid_->tabStops();
    std::ranges::transform(extras_, std::back_inserter(stops), &Extra::chart);
    stops << plan_ << findings_ << steps_ << reasons_;
    stops.removeIf([](const QWidget* stop) { return stop == nullptr || stop->focusPolicy() == Qt::NoFocus; });
    for (qsizetype index = 1; index < stops.size(); ++index) {
        setTabOrder(stops[index - 1], stops[index]);
    }
}

/// Once the layouts have given it its place.
void OverviewPage::revealLater(QWidget* widget) {
    if (widget != nullptr) {
        QTimer::singleShot(0, widget, [this, widget] {
            QCoreApplication::sendPostedEvents(nullptr, QEvent::LayoutRequest);
            scroller_->ensureWidgetVisible(widget, 0, cardSpacing);
        });
    }
}

/// The rows take the room that the verdict leaves on the screen.
bool OverviewPage::eventFilter(QObject* /*watched*/, QEvent* event) {
    if (event->type() == QEvent::Resize || event->type() == QEvent::Move) {
        grid_->fitInto(scroller_->height() - grid_->mapTo(scroller_->widget(), QPoint()).y() -
                       2 * cardSpacing);
    }
    return false;
}

void OverviewPage::refreshText() {
    const Prose prose(Prose::Medium::Window);
    const auto textOn = [&](const std::vector<Topic>& outline) {
        return prose.layOut(withShortNames(buildDocument(set(), outline, describeTriedFix), set()), set());
    };
    verdict_->setContent(textOn({Topic::Verdict}));
    // With several runs the comparison comes first, and the What if page has each one's plan.
    const std::vector<Block> plan =
        set().runs.size() == 1 ? planBlocks(set().runs.front().analysis()) : std::vector<Block>();
    planCard_->setVisible(!plan.empty());
    waterfall_->setData(plan.empty() ? BarData() : std::get<BarData>(plan.front()));
    plan_->setContent(prose.layOut({{"", plan}}, set()));
    findings_->setContent(textOn({Topic::MergedFindings}));
    reasons_->setContent(textOn({Topic::Gap, Topic::Devices, Topic::ExpectedSpeed, Topic::Caveats}));
}

void OverviewPage::followLink(const QUrl& link) {
    const std::size_t run = link.path().section('/', 0, 0).toUInt();
    // Following the link may replace the runs.
    const ShownRun shown = set().runs.at(run);
    const Finding& finding = shown.analysis().findings.at(link.path().section('/', 1).toUInt());
    if (link.scheme() == "fix") {
        onTryFix(shown, finding);
    } else if (finding.focus.view == Focus::View::Model) {
        onShowCode(run, finding);
    } else {
        showEvidence(run, finding.focus);
    }
}

void OverviewPage::showEvidence(std::size_t run, const Focus& focus) {
    if (focus.view != Focus::View::Steps && focus.view != Focus::View::Utilisation) {
        onFocusElsewhere(focus);
        return;
    }
    const bool steps = focus.view == Focus::View::Steps;
    (steps ? metric_ : source_)->setCurrentIndex(0);
    SeriesView& chart = grid_->strip(run, steps ? RowChart::Steps : RowChart::Utilisation);
    links_.resetViews();
    if (focus.time) {
        links_.showSpan(chart, *focus.time);
    }
    scroller_->ensureWidgetVisible(grid_, 0, cardSpacing);
    scroller_->ensureWidgetVisible(&grid_->captionOf(run), 0, cardSpacing);
    chart.setFocus();
}

} // namespace stepscope::ui
