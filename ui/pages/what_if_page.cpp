#include "ui/pages/what_if_page.h"
#include "core/analysis/replay/changes.h"
#include "core/report/predictions.h"
#include "ui/models/prose.h"

namespace stepscope::ui {

WhatIfPage::WhatIfPage(Workspace& workspace)
    : RunPage(workspace), run_(makeChoice("Run to change", {}, [this] { showRun(); })),
      more_(makeField("More changes", "More, such as: forward=0.5 line:train.py:12=0",
                      [this] { showPrediction(); })) {
    QStringList cards{"H100", "A100-80GB", "A100-40GB", "RTX-4090", "L4", "A10G", "V100", "T4"};
    auto* grid = new QGridLayout;
    grid->setColumnStretch(2, 1);
    grid->setHorizontalSpacing(12);
    addOffer(*grid, "Loader workers", "loader_workers", {"4", "1", "2", "8", "16"});
    addOffer(*grid, "No wait for data", "data", {"0"});
    addOffer(*grid, "No syncs", "syncs", {"false"});
    addOffer(*grid, "Precision", "precision", {"bf16", "fp16", "tf32", "fp32"});
    addOffer(*grid, "Fused optimizer", "fused_optimizer", {"true"});
    addOffer(*grid, "Fused attention", "attention", {"sdpa"});
    addOffer(*grid, "No checkpointing", "grad_checkpointing", {"false"});
    addOffer(*grid, "Batch size", "batch_size", {"32", "1", "2", "4", "8", "16", "64", "128", "256", "512"});
    addOffer(*grid, "Padding", "padding", {"longest", "bucket"});
    addOffer(*grid, "Reduce once a step", "no_sync", {"true"});
    addOffer(*grid, "Even ranks", "even_ranks", {"true"});
    addOffer(*grid, "Another GPU", "gpu", cards);
    run_->setSizeAdjustPolicy(QComboBox::AdjustToContents);

    QBoxLayout* columns = rowOf({});
    columns->addLayout(
        columnOf({makeFrame(columnOf({rowOf({makeHeading("Changes"), Stretch{}, run_}), grid, more_})),
                  Stretch{}}),
        1);
    columns->addLayout(columnOf({makeFrame(columnOf({result_, bars_})), planCard_, Stretch{}}), 1);
    setContent(makeScrolling(columns));
}

void WhatIfPage::addOffer(QGridLayout& grid, const QString& label, const std::string& key,
                          const QStringList& values) {
    const std::size_t index = offers_.size();
    const int row = static_cast<int>(index);
    Offer offer{key, makeSwitch(label, [this] { showPrediction(); }), [values] { return values.front(); },
                makeParagraph()};
    if (values.size() > 1) {
        QComboBox* choice = makeChoice(label + " value", values, [this, index] {
            judge(offers_[index]);
            showPrediction();
        });
        offer.value = [choice] { return choice->currentText(); };
        grid.addWidget(choice, row, 1);
    }
    offer.alone->setFont(uiFont(12));
    offer.alone->setObjectName(label + " alone");
    grid.setRowMinimumHeight(row, 30);
    grid.addWidget(offer.wanted, row, 0);
    grid.addWidget(offer.alone, row, 2);
    offers_.push_back(std::move(offer));
}

const Analysis& WhatIfPage::shown() const {
    return set()
        .runs[std::min(static_cast<std::size_t>(std::max(run_->currentIndex(), 0)), set().runs.size() - 1)]
        .analysis();
}

void WhatIfPage::refresh() {
    offerRunsIn(run_);
    showRun();
}

void WhatIfPage::showRun() {
    if (set().runs.empty()) {
        return;
    }
    for (const Offer& offer : offers_) {
        judge(offer);
    }
    const std::vector<Block> plan = planBlocks(shown());
    planCard_->setVisible(!plan.empty());
    waterfall_->setData(plan.empty() ? BarData() : std::get<BarData>(plan.front()));
    plan_->setContent(Prose(Prose::Medium::Window).layOut({{"", plan}}, set()));
    showPrediction();
}

void WhatIfPage::judge(const Offer& offer) {
    try {
        const Prediction alone =
            predict(shown().baseline(), editOf(std::vector{offer.key + "=" + offer.value().toStdString()}));
        const double speedup = alone.measured / alone.stepAtEqualWork();
        offer.alone->setText(std::abs(speedup - 1) < minWorthwhileShare
                                 ? "No gain alone"
                                 : "About " + qt(formatSpeedup(speedup)));
        if (alone.fits == false) {
            offer.alone->setText("Does not fit in memory");
        }
        offer.wanted->setEnabled(true);
    } catch (const Error& refusal) {
        offer.alone->setText(refusal.what());
        offer.wanted->setEnabled(false);
    }
}

void WhatIfPage::showPrediction() {
    if (set().runs.empty()) {
        return;
    }
    std::vector<std::string> changes;
    for (const Offer& offer : offers_) {
        if (offer.wanted->isEnabled() && offer.wanted->isChecked()) {
            changes.push_back(offer.key + "=" + offer.value().toStdString());
        }
    }
    for (const QString& word : more_->text().split(' ', Qt::SkipEmptyParts)) {
        changes.push_back(word.toStdString());
    }
    std::vector<Block> blocks{Paragraph{{{"Tick changes to predict their step."}}, Paragraph::Role::Verdict},
                              Paragraph{{{describeReplay(*shown().fitted), Phrase::Style::Muted}}}};
    try {
        const Prediction prediction = predict(shown().baseline(), editOf(changes));
        blocks = changes.empty() ? blocks : whatIfBlocks(shown(), prediction);
    } catch (const Error& refusal) {
        blocks = {Paragraph{{{refusal.what(), Phrase::Style::Bad}}}};
    }
    const auto bars = std::ranges::find_if(
        blocks, [](const Block& block) { return std::holds_alternative<BarData>(block); });
    bars_->setVisible(bars != blocks.end());
    bars_->setData(bars != blocks.end() ? std::get<BarData>(*bars) : BarData());
    result_->setContent(Prose(Prose::Medium::Window).layOut({{"", blocks}}, set()));
}

} // namespace stepscope::ui
