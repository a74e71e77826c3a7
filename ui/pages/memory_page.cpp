#include "ui/pages/memory_page.h"
#include "core/report/memory_report.h"
#include "core/report/shared_text.h"
#include "core/report/verdict_blocks.h"
#include "ui/charts/memory_chart.h"
#include "ui/models/prose.h"

namespace stepscope::ui {

MemoryPage::MemoryPage(Workspace& workspace) : RunPage(workspace) {
    charts_->setHorizontalSpacing(18);
    QBoxLayout* title = rowOf({makeHeading("Tensors through one step's allocations"), legend_});
    title->setStretch(1, 1);
    QBoxLayout* below = rowOf({});
    for (RichText* text : {totals_, holders_}) {
        below->addWidget(makeFrame(columnOf({text, Stretch{}})), 1);
    }
    setContent(makeScrolling(columnOf({makeFrame(columnOf({title, charts_})), below, Stretch{}})));
}

void MemoryPage::refresh() {
    while (const std::unique_ptr<QLayoutItem> item{charts_->takeAt(0)}) {
        delete item->widget();
    }
    const Prose prose(Prose::Medium::Window);
    double top = 0;
    std::vector<const ShownRun*> profiled;
    Section holders{"What holds the peak"};
    for (const ShownRun& run : set().runs) {
        if (const auto& peak = run.analysis().summary.memory.atPeak) {
            top = std::max(top, peak->sum());
            profiled.push_back(&run);
            if (set().runs.size() > 1) {
                holders.blocks.emplace_back(Paragraph{runLabel(run), Paragraph::Role::Subheading});
            }
            holders.blocks.emplace_back(holderTable(run.analysis(), set().runs.size() > 1 ? 6 : 14));
        }
    }
    if (profiled.empty() && !set().runs.empty()) {
        showMessage("No allocations were captured. Record with --kernels window, for enough steps to reach "
                    "the window, or open a PyTorch memory snapshot.");
    }
    const int columns = profiled.size() == 4 ? 2 : 3;
    for (int index = 0; index < std::ssize(profiled); ++index) {
        const ShownRun& run = *profiled[static_cast<std::size_t>(index)];
        QLabel* name = makeLabel(shortened(qt(run.label), 36));
        charts_->addWidget(name, 2 * (index / columns), index % columns);
        name->setVisible(set().runs.size() > 1);
        charts_->addWidget(new MemoryChart(qt(run.label), run.analysis().run.memory.curve, top),
                           2 * (index / columns) + 1, index % columns);
    }
    QString keys;
    for (const MemoryRole role : allOf<MemoryRole>()) {
        keys += coloured("■", Theme::current().of(inkOf(role))) + " " + prose.muted(qt(labelOf(role))) +
                " &nbsp;";
    }
    legend_->setContent("<p align='right'>" + keys + "</p>");
    totals_->setContent(
        prose.layOut(withShortNames({{"Memory", {memoryTable(set().analyses())}}}, set()), set()));
    holders_->setContent(prose.layOut(withShortNames({holders}, set()), set()));
}

} // namespace stepscope::ui
