#include "ui/pages/overview_page.h"

#include "core/jobs/try_fix.h"
#include "ui/models/prose.h"

#include <QScrollBar>

namespace stepscope::ui {
namespace {

constexpr int cardSpacing = 10;

QLayout* equalCards(QWidget* left, QWidget* right) {
    QBoxLayout* row = rowOf({}, cardSpacing);
    for (QWidget* content : {left, right}) {
        row->addWidget(makeFrame(columnOf({content, Stretch{}}, 0)), 1);
    }
    return row;
}

} // namespace

OverviewPage::OverviewPage(Workspace& workspace) : RunPage(workspace) {
    links_.onSelect = [&workspace](const std::vector<Span>& spans) { workspace.select(spans); };
    for (RichText* text : {verdict_, findings_}) {
        connect(text, &RichText::anchorClicked, this, &OverviewPage::followLink);
    }
    cardGrid_->setSpacing(cardSpacing);
    scroller_ = makeScrolling(columnOf({makeFrame(columnOf({verdict_, ranking_}), "card", {16, 12, 16, 12}),
                                        makeChartTools(), cardGrid_, equalCards(categories_, topKernels_),
                                        equalCards(findings_, reasons_), Stretch{}},
                                       cardSpacing));
    scroller_->setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
    setContent(scroller_);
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
    memory_ = makeSwitch("Memory", redraw);
    power_ = makeSwitch("Power", redraw);
    loss_ = makeSwitch("Loss", redraw);
    QLabel* hint = makeLabel("Ctrl+wheel zooms · Shift+drag selects", "muted");
    hint->setFont(uiFont(11));
    hint->setMinimumWidth(1);
    hint->setToolTip(
        "Drag to pan, and double-click to see everything again. Right-click a chart to save it.");
    return rowOf({metric_, axis_, gpu_, source_, memory_, power_, loss_, Stretch{}, hint}, cardSpacing);
}

ChartOptions OverviewPage::chartOptions() const {
    return {.metric = static_cast<StepMetric>(metric_->currentIndex()),
            .axis = static_cast<AxisChoice>(axis_->currentIndex()),
            .gpu = std::max(gpu_->currentIndex(), 0) + ChartOptions::averageGpus,
            .wholeRun = source_->currentIndex() == 1,
            .memory = memory_->isChecked(),
            .power = power_->isChecked(),
            .loss = loss_->isChecked()};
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
    refreshCharts();
    if (!set().runs.empty()) {
        refreshText();
    }
}

void OverviewPage::refreshCharts() {
    offerChartChoices();
    const std::vector<ChartRow> rows = chartRows(set(), chartOptions());
    if (cardPaths_ != set().paths() || chartsInCard_ != rows.size()) {
        links_.clear();
        qDeleteAll(std::exchange(cards_, {}));
        cardPaths_ = set().paths();
        chartsInCard_ = rows.size();
        while (cards_.size() < cardPaths_.size()) {
            cards_.push_back(new RunCard(links_, cards_.size(), chartsInCard_));
        }
        cardColumns_ = 0;
        placeCards();
    }
    for (RunCard* card : cards_) {
        card->showRun(set(), rows);
    }
    links_.showSelections(set());
}

void OverviewPage::placeCards() {
    constexpr int minCardWidth = 450;
    const auto count = static_cast<int>(cards_.size());
    const int fitting = std::clamp(width() / minCardWidth, 1, std::max(count, 1));
    // Four runs make two rows of two, not one of three and one of one.
    const int rows = std::max((count + fitting - 1) / fitting, 1);
    const int columns = (count + rows - 1) / rows;
    if (std::exchange(cardColumns_, columns) == columns) {
        return;
    }
    for (int index = 0; index < count; ++index) {
        RunCard* card = cards_[static_cast<std::size_t>(index)];
        cardGrid_->removeWidget(card);
        cardGrid_->addWidget(card, index / columns, index % columns);
    }
    for (int column = 0; column < cardGrid_->columnCount(); ++column) {
        cardGrid_->setColumnStretch(column, column < columns ? 1 : 0);
    }
}

void OverviewPage::resizeEvent(QResizeEvent* /*event*/) {
    placeCards();
}

void OverviewPage::refreshText() {
    const Prose prose(Prose::Medium::Window);
    const auto textOn = [&](const std::vector<Topic>& outline) {
        return prose.layOut(buildDocument(set(), outline, describeTriedFix), set());
    };
    verdict_->setContent(textOn({Topic::Verdict, Topic::LeadingFindings}));
    findings_->setContent(textOn({Topic::Findings}));
    reasons_->setContent(textOn({Topic::Gap, Topic::Devices, Topic::ExpectedSpeed, Topic::Caveats}));
    ranking_->setVisible(set().runs.size() > 2);
    ranking_->setData(rankingBars(set()));
    categories_->setData(categoryBars(set()));
    const BarData kernels = topKernelBars(set());
    topKernels_->setData(kernels);
    topKernels_->parentWidget()->setVisible(kernels.whyEmpty.empty());
}

void OverviewPage::followLink(const QUrl& link) {
    const std::size_t run = link.path().section('/', 0, 0).toUInt();
    // Following the link may replace the runs.
    const ShownRun shown = set().runs.at(run);
    const Finding& finding = shown.analysis().findings.at(link.path().section('/', 1).toUInt());
    if (link.scheme() == "fix") {
        onTryFix(shown, finding);
    } else {
        showEvidence(run, finding.focus);
    }
}

void OverviewPage::showEvidence(std::size_t run, const Focus& focus) {
    if (focus.view == Focus::View::Kernels || focus.view == Focus::View::Settings) {
        onFocusElsewhere(focus);
        return;
    }
    const bool steps = focus.view == Focus::View::Steps;
    (steps ? metric_ : source_)->setCurrentIndex(0);
    SeriesView* chart = links_.at(steps ? 1 : 0, run);
    links_.resetViews();
    if (focus.time) {
        links_.showSpan(steps ? 1 : 0, run, *focus.time);
        links_.setCrosshair(*chart, chart->series().axis.toX(focus.time->start + focus.time->length() / 2));
    }
    scroller_->ensureWidgetVisible(cards_[run], 0, cardSpacing);
    scroller_->ensureWidgetVisible(chart, 0, cardSpacing);
    chart->setFocus();
}

} // namespace stepscope::ui
