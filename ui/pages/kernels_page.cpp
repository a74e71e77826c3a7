#include "ui/pages/kernels_page.h"

#include "core/analysis/operator_attribution.h"
#include "core/base/units.h"
#include "core/report/bars.h"
#include "core/store/timeline_reader.h"

namespace stepscope::ui {
namespace {

QString basisOf(const ShownRun& run) {
    const Summary& summary = run.analysis().summary;
    if (summary.kernels.empty() && !summary.gpu) {
        return "nothing captured";
    }
    const QString window = run.selection ? "the selected range" : "the whole captured window";
    return (summary.capturedSteps > 0 ? qt(formatCount(summary.capturedSteps, "captured step")) : window) +
           (summary.kernelsAreOperators ? ", operators' self time on the CPU" : "");
}

QString kernelBasis(const RunSet& set) {
    const QString first = basisOf(set.runs.front());
    if (std::ranges::all_of(set.runs, [&](const ShownRun& run) { return basisOf(run) == first; })) {
        return "Figures are from " + first + ".";
    }
    QStringList parts;
    for (const ShownRun& run : set.runs) {
        parts << shortened(qt(run.label), 40) + ": " + basisOf(run) + ".";
    }
    return parts.join("  ");
}

} // namespace

KernelsPage::KernelsPage(Workspace& workspace)
    : RunPage(workspace), grouping_(makeChoice("Group kernels", {"By kernel", "By category", "By operator"},
                                               [this] { refresh(); })),
      filter_(makeField("Filter kernels", "Filter by name, category or precision", [this] { fillTable(); })),
      allFigures_(makeSwitch("Shares and calls", [this] { fillTable(); })),
      showButton_(makeButton("Show on timeline", [this] { showAction_->trigger(); })),
      detailPane_(makeScrolling(columnOf({details_, Stretch{}}))) {
    filter_->setClearButtonEnabled(true);
    QPushButton* copy = makeButton("Copy rows", [this] { table_->actions().back()->trigger(); });
    copy->setToolTip("Copies the selected rows, or all of them, as text");
    showAction_->setShortcuts({Qt::Key_Return, Qt::Key_Enter});
    showAction_->setShortcutContext(Qt::WidgetShortcut);
    table_->insertAction(table_->actions().front(), showAction_);
    connect(showAction_, &QAction::triggered, this, [this] { showOnTimeline(chosenRun()); });
    connect(table_, &QTableView::doubleClicked, showAction_, &QAction::trigger);
    connect(details_, &RichText::anchorClicked, this,
            [this](const QUrl& link) { showOnTimeline(link.path().toUInt()); });
    connect(table_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
            &KernelsPage::describeChoice);
    connect(table_->selectionModel(), &QItemSelectionModel::currentChanged, this,
            &KernelsPage::describeChoice);
    detailPane_->widget()->layout()->setContentsMargins({});
    QBoxLayout* column =
        columnOf({rowOf({grouping_, filter_, allFigures_, showButton_, copy}), table_, detailPane_, basis_});
    column->setStretch(1, 1);
    setContent(makeFrame(column, "", {12, 12, 12, 8}));
}

void KernelsPage::refresh() {
    grouper_.stop();
    // The groups hold figures for each of the runs that they were made from.
    groups_.clear();
    listed_.clear();
    describeChoice();
    if (set().runs.empty()) {
        return;
    }
    if (const QString why = qt(categoryBars(set()).whyEmpty); !why.isEmpty()) {
        showMessage(why);
        return;
    }
    basis_->setText(kernelBasis(set()));
    allFigures_->setVisible(set().runs.size() > 2);
    if (grouping() == KernelGrouping::Operator) {
        groupByOperator();
    } else {
        setGroups(groupKernels(set(), grouping(), {}));
    }
}

void KernelsPage::setGroups(std::vector<KernelGroup> groups) {
    groups_ = std::move(groups);
    fillTable();
}

void KernelsPage::fillTable() {
    if (groups_.empty()) {
        return;
    }
    std::vector<KernelGroup> passing;
    std::ranges::copy_if(
        groups_, std::back_inserter(passing),
        [text = filter_->text().trimmed()](const KernelGroup& group) { return group.matches(text); });
    KernelTable made =
        kernelTable(set(), grouping(), passing, set().runs.size() <= 2 || allFigures_->isChecked());
    listed_.clear();
    table_->setTable(std::move(made.table));
    listed_ = std::move(passing);
    // With other columns, the one that the reader sorted by would mean something else.
    if (std::exchange(runOfColumn_, made.runOfColumn) != made.runOfColumn) {
        table_->sortByColumn(made.sortedBy, made.sortedBy < 0 ? Qt::AscendingOrder : Qt::DescendingOrder);
    }
    describeChoice();
}

const KernelGroup* KernelsPage::chosenGroup() const {
    const std::optional<std::size_t> row = table_->chosenRow();
    return row && *row < listed_.size() ? &listed_[*row] : nullptr;
}

std::optional<std::size_t> KernelsPage::chosenRun() const {
    const KernelGroup* group = chosenGroup();
    if (group == nullptr) {
        return std::nullopt;
    }
    const std::vector<std::string>& names = group->longestOfRun;
    if (const auto run = runOfColumn_.at(static_cast<std::size_t>(table_->currentIndex().column()));
        run && !names[*run].empty()) {
        return run;
    }
    const auto first = std::ranges::find_if_not(names, &std::string::empty);
    return first == names.end() ? std::nullopt : std::optional<std::size_t>(first - names.begin());
}

void KernelsPage::describeChoice() {
    const KernelGroup* group = chosenGroup();
    showAction_->setEnabled(chosenRun().has_value());
    showButton_->setEnabled(showAction_->isEnabled());
    details_->setContent(group != nullptr
                             ? describeKernelGroup(set(), *group)
                             : coloured("Click a row for its whole name and every figure. Double-click it, "
                                        "or press Enter, to see it on the timeline.",
                                        Theme::current().muted));
    // The height does not follow the text, or rows would move under the pointer.
    constexpr int lineHeight = 19;
    constexpr std::size_t maxRunsInView = 5;
    detailPane_->setFixedHeight(80 +
                                lineHeight * static_cast<int>(std::min(set().runs.size(), maxRunsInView)));
}

void KernelsPage::showOnTimeline(std::optional<std::size_t> run) {
    if (const KernelGroup* group = chosenGroup(); group != nullptr && run) {
        emit workspace().timelineRequested({.run = *run, .kernel = group->longestOfRun.at(*run)});
    }
}

void KernelsPage::groupByOperator() {
    const auto work = [this, runs = set()](Task& task) -> Background::Delivery {
        std::vector<std::vector<KernelRow>> rows;
        for (const ShownRun& run : runs.runs) {
            TimelineReader reader(run.loaded->path, run.whole());
            rows.push_back(kernelsByOperator(run.analysis().summary, run.whole(), run.selection, reader,
                                             [&](double share) {
                                                 task.report((static_cast<double>(rows.size()) + share) /
                                                             static_cast<double>(runs.runs.size()));
                                             }));
        }
        return [this, rows] { setGroups(groupKernels(set(), KernelGrouping::Operator, rows)); };
    };
    grouper_.start("Grouping kernels by operator", work, [this](const QString& message) {
        grouping_->setCurrentIndex(0);
        emit workspace().problem(message);
    });
}

} // namespace stepscope::ui
