#include "ui/pages/sweep_page.h"

#include "core/base/error.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/jobs/finetune_job.h"
#include "ui/models/command_words.h"

#include <QEvent>
#include <QHeaderView>

namespace stepscope::ui {
namespace {

std::string rateTitle(const SweepResults& results) {
    return capitalised(std::string(labelOf(results.basis))) + "s/s";
}

Cell sweepVerdictCell(const SweepRow& row) {
    const Theme& theme = Theme::current();
    if (row.status == VariantStatus::OutOfMemory || row.status == VariantStatus::Failed) {
        return {.text = qt(labelOf(row.status)), .tooltip = qt(row.message), .colour = theme.bad};
    }
    if (!row.rate || row.isBaseline) {
        return {.text = row.isBaseline ? "Baseline" : "Not run yet", .colour = theme.muted};
    }
    const std::array colours{theme.good, theme.bad, theme.muted};
    return {.text = qt(labelOf(row.verdict)), .colour = colours.at(static_cast<std::size_t>(row.verdict))};
}

Table sweepTable(const SweepResults& results, std::int64_t repeats) {
    Table table{
        {{"Variant"},
         {"Runs", "Complete runs, of the repeats asked for", true},
         {"Step time", "The geometric mean over the repeats", true},
         {qt(rateTitle(results)), "What the variants are ranked by", true},
         {"Memory", "The peak", true},
         {"Speed-up", "Against the baseline, with its 95% interval from the scatter between repeats", true},
         {"Verdict"}},
        {}};
    for (const SweepRow& row : results.rows) {
        QString speedup = row.speedup && !row.isBaseline ? qt(formatSpeedup(*row.speedup)) : "";
        if (row.speedupCi && !row.isBaseline) {
            speedup += " (" + qt(formatSpeedup(*row.speedupCi)) + ")";
        }
        const QString found =
            row.variant.largestBatch && row.rate ? QString(" (%1)").arg(row.variant.spec.batch) : "";
        table.rows.push_back(
            {{.text = qt(row.variant.label) + found, .tooltip = qt(finetuneCommandLine(row.variant.spec))},
             {QString("%1 of %2").arg(row.rates.size()).arg(repeats)},
             {row.secondsPerStep ? qt(formatDuration(*row.secondsPerStep)) : ""},
             {row.rate ? qt(formatNumber(*row.rate)) : ""},
             {row.peakMemoryBytes ? qt(formatBytes(static_cast<double>(*row.peakMemoryBytes))) : ""},
             {speedup},
             sweepVerdictCell(row)});
    }
    return table;
}

BarData sweepBars(const SweepResults& results) {
    BarData bars{.title = rateTitle(results) + ", fastest first", .unit = Unit::Plain};
    for (const SweepRow& row : results.rows) {
        const QString text = row.rate ? qt(formatNumber(*row.rate)) : sweepVerdictCell(row).text.toLower();
        bars.groups.push_back(
            {row.variant.label,
             {{row.rate.value_or(0), text.toStdString(), {row.isBaseline ? Tone::Muted : Tone::Accent}}}});
    }
    return bars;
}

} // namespace

SweepPage::SweepPage(JobQueue& jobs, Library library)
    : jobs_(jobs), library_(std::move(library)), base_(new SpecEditor([this] { check(); })),
      axes_(makeField("Options to vary", "precision=fp32,bf16 batch=8,32")),
      start_(makePrimaryButton("Start sweep", [this] { start(); })) {
    axes_->setText("batch=8,32");
    axes_->setToolTip("Any of finetune's flags, without the dashes. batch=max finds the largest that fits.");
    nameWidget(repeats_, "Repeats");
    repeats_->setRange(1, 100);
    repeats_->setValue(static_cast<int>(SweepPlan().repeats));
    repeats_->setSuffix(" repeats");
    command_->setReadOnly(true);
    problem_->setObjectName("Sweep problem");
    summary_->setObjectName("Sweep summary");
    summary_->setFont(uiFont(15, true));
    connect(axes_, &QLineEdit::textChanged, this, &SweepPage::check);
    connect(repeats_, &QSpinBox::valueChanged, this, &SweepPage::check);
    connect(&jobs, &JobQueue::sweepAdvanced, this, [this](const SweepPlan& running) {
        shown_ = running;
        rank();
    });

    QLayout* vary = labelled("Vary", axes_);
    vary->addWidget(repeats_);
    QFrame* question = makeFormCard(columnOf(
        {makeHeading("Change one thing, and measure", 18),
         makeParagraph(
             "Every combination runs in turn, round after round, so that a machine's drift favours none. "
             "Starting a cancelled sweep again resumes it."),
         vary, base_, labelled("Command line", command_), warnings_, problem_, rowOf({Stretch{}, start_})}));
    resultCard_ = makeFormCard(
        columnOf({summary_, chart_, table_,
                  rowOf({Stretch{}, makeButton("Compare these runs", [this] { compareRuns(); })})}));
    resultCard_->hide();
    stackCards(this, {resultCard_, question});
    check();
}

SweepPlan SweepPage::plan() const {
    SweepPlan asked{.base = base_->spec(), .repeats = repeats_->value()};
    for (const QString& word : splitCommand(axes_->text())) {
        asked.axes.push_back(parseSweepAxis(word.toStdString()));
        // The varied values take the place of the form's.
        const std::string& flag = asked.axes.back().flag;
        setOption(asked.base, flag, optionText({}, flag));
    }
    if (asked.axes.empty()) {
        throw UsageError("Name an option and its values, such as: batch=8,32");
    }
    return asked;
}

void SweepPage::check() {
    QStringList warnings;
    QString problem;
    try {
        for (const SweepVariant& variant : sweepVariants(plan())) {
            warnings << toWords(finetuneWarnings(variant.spec));
        }
        command_->setText("stepscope " + qt(shellJoin(sweepArguments(plan()))));
        command_->setCursorPosition(0);
    } catch (const Error& error) {
        problem = error.what();
    }
    warnings.removeDuplicates();
    setTextOrHide(warnings_, warnings.join('\n'));
    setTextOrHide(problem_, problem);
    start_->setEnabled(problem.isEmpty());
}

void SweepPage::start() {
    jobs_.add({.defaultName = "sweep of " + axes_->text().simplified(), .sweep = plan()});
    findChild<QScrollArea*>()->ensureVisible(0, 0);
}

void SweepPage::rank() {
    const auto work = [this, running = shown_, library = library_](Task&) -> Background::Delivery {
        return [this, results = rankSweep(running, library)] {
            results_ = results;
            showResults();
        };
    };
    ranker_.start({}, work, [this](const QString& message) { summary_->setText(message); });
}

void SweepPage::showResults() {
    if (!results_) {
        return;
    }
    summary_->setText(qt(results_->summary));
    chart_->setData(sweepBars(*results_));
    table_->setTable(sweepTable(*results_, shown_.repeats));
    table_->setFixedHeight(table_->verticalHeader()->length() +
                           table_->horizontalHeader()->sizeHint().height() + 4);
    resultCard_->show();
}

void SweepPage::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) {
        showResults();
    }
}

void SweepPage::compareRuns() {
    Paths paths;
    for (const SweepRow& row : results_->rows) {
        if (const auto path = row.rate ? library_.find(row.typicalRun) : std::nullopt) {
            paths.insert(row.isBaseline ? paths.begin() : paths.end(), *path);
        }
    }
    paths.resize(std::min(paths.size(), Workspace::maxRuns));
    onCompare(paths, shown_.repeats == 1
                         ? QString()
                         : "Over all repeats: " + qt(results_->summary) +
                               " Below is each variant's most typical repeat alone, so ratios can differ.");
}

} // namespace stepscope::ui
