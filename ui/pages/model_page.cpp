#include "ui/pages/model_page.h"

#include "core/base/units.h"
#include "core/report/code_tables.h"
#include "ui/models/source_listing.h"
#include "ui/models/theme.h"

#include <QHeaderView>

namespace stepscope::ui {
namespace {

enum ModuleColumn { Name, Forward, Backward, Recomputed, Difference };

/// The difference from another run's module of the same path, which counts as 0 where that run lacks it.
void setChange(QTreeWidgetItem& item, double change, double step) {
    item.setText(Difference, qt(formatDurationChange(change)));
    if (std::abs(change) > step / 20) {
        item.setForeground(Difference, change > 0 ? Theme::current().bad : Theme::current().good);
    }
}

} // namespace

ModelPage::ModelPage(Workspace& workspace)
    : RunPage(workspace), run_(makeChoice("Run shown", {}, [this] { showRun(); })),
      wholeModel_(makeButton("Whole model", [this] { choose(""); })) {
    nameWidget(tree_, "Modules");
    tree_->setHeaderLabels({"Module", "Forward", "Backward", "Recomputed", "Change"});
    tree_->setUniformRowHeights(true);
    tree_->setIndentation(14);
    tree_->header()->setStretchLastSection(false);
    tree_->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
    tree_->header()->setSectionResizeMode(Name, QHeaderView::Stretch);
    for (const ModuleColumn column : {Forward, Backward, Recomputed, Difference}) {
        tree_->headerItem()->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
    }
    connect(tree_, &QTreeWidget::itemSelectionChanged, this, [this] {
        const QList<QTreeWidgetItem*> selected = tree_->selectedItems();
        choose(selected.isEmpty() ? "" : selected.front()->data(Name, Qt::UserRole).toString().toStdString());
    });
    flames_->onChosen = [this](const std::string& path) { choose(path); };
    run_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    scope_->setMinimumWidth(1);
    legend_->setFixedWidth(270);
    legend_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);

    QScrollArea* sourcePane = makeScrolling(columnOf({source_, Stretch{}}));
    sourcePane->widget()->layout()->setContentsMargins({});
    sourcePane->widget()->setAutoFillBackground(false);
    sourcePane->viewport()->setAutoFillBackground(false);
    QBoxLayout* beside = columnOf({makeFrame(columnOf({makeHeading("Time by line", 13), sourcePane}, 6)),
                                   makeFrame(columnOf({makeHeading("Roofline", 13), roofline_}, 2))});
    beside->setStretch(0, 3);
    beside->setStretch(1, 2);
    roofline_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
    QBoxLayout* below = rowOf({tree_, beside});
    below->setStretch(0, 1);
    below->setStretch(1, 1);
    QBoxLayout* column =
        columnOf({makeFrame(columnOf({rowOf({run_, wholeModel_, scope_, Stretch{}, legend_}), flames_})),
                  below, coverage_});
    column->setStretch(1, 1);
    setContent(makeFrame(column, "", {12, 12, 12, 8}));
}

void ModelPage::showModule(std::size_t run, const std::string& path) {
    catchUp();
    run_->setCurrentIndex(static_cast<int>(run));
    choose(path);
}

std::size_t ModelPage::shownRun() const {
    return std::min(static_cast<std::size_t>(std::max(run_->currentIndex(), 0)), set().runs.size() - 1);
}

void ModelPage::refresh() {
    const auto hasCode = [](const ShownRun& run) {
        return !run.analysis().code.operators.empty() || !run.analysis().code.lines.empty();
    };
    if (set().runs.empty()) {
        return;
    }
    if (std::ranges::none_of(set().runs, hasCode)) {
        showMessage("No operators or lines were captured. Record with --kernels window, for enough steps to "
                    "reach the window.");
        return;
    }
    offerRunsIn(run_);
    showRun();
}

void ModelPage::showRun() {
    if (set().runs.empty()) {
        return;
    }
    const Analysis& analysis = set().runs[shownRun()].analysis();
    const Theme& theme = Theme::current();
    const bool recomputes = std::ranges::any_of(
        analysis.code.modules, [](const ModuleTime& module) { return module.recomputation > 0; });
    const auto key = [&](const QColor& colour, const QString& label) {
        return coloured("■", theme.tint(colour, 0.4)) + " " + coloured(label, theme.muted) + " &nbsp;";
    };
    legend_->setContent("<p align='right'>" + key(theme.of(Phase::Forward), "Forward") +
                        (recomputes ? key(theme.muted, "Recomputed") : "") +
                        key(theme.of(Phase::Backward), "Backward") + "</p>");
    tree_->setColumnHidden(Recomputed, !recomputes);
    flames_->setModules(analysis.code.modules);
    for (QWidget* widget : QWidgetList{flames_, tree_, legend_, wholeModel_}) {
        widget->setVisible(!analysis.code.modules.empty());
    }
    const auto& speed = analysis.expected.speed;
    coverage_->setText(qt(sentences({"Times are a step.", describeCoverage(analysis),
                                     speed && speed->flopsUtilisation
                                         ? "MFU is " + formatPercent(*speed->flopsUtilisation) + "."
                                         : ""})));
    fillTree();
    choose(std::string(chosen_));
}

void ModelPage::fillTree() {
    const QSignalBlocker quiet(tree_);
    tree_->clear();
    items_.clear();
    const Analysis& analysis = set().runs[shownRun()].analysis();
    // The baseline shows how the next run differs from it, and any other run how it differs from the
    // baseline.
    const bool isBaseline = shownRun() == 0;
    const ShownRun* other = set().runs.size() > 1 ? &set().runs[isBaseline ? 1 : 0] : nullptr;
    std::map<std::string, double> others;
    for (const ModuleTime& module :
         other != nullptr ? std::span(other->analysis().code.modules) : std::span<const ModuleTime>()) {
        others[module.info.path] = module.total();
    }
    tree_->setColumnHidden(Difference, others.empty());
    if (other != nullptr) {
        tree_->headerItem()->setText(Difference,
                                     (isBaseline ? "In " : "Against ") + shortened(qt(other->label), 16));
    }
    const double step = analysis.summary.steps.mean.value_or(0);
    std::vector<QTreeWidgetItem*> callers{tree_->invisibleRootItem()};
    for (const ModuleTime& module : analysis.code.modules) {
        callers.resize(static_cast<std::size_t>(module.depth) + 1);
        auto* item = new QTreeWidgetItem(
            callers.back(), {shortModuleName(module.info), qt(formatDuration(module.forward)),
                             qt(formatDuration(module.backward)), qt(formatDuration(module.recomputation))});
        item->setData(Name, Qt::UserRole, qt(module.info.path));
        item->setToolTip(Name, plainTooltip(qt(module.info.path + "\n" + module.info.className + ", called " +
                                               formatNumber(module.info.calls) + " times a step")));
        setChange(*item, (isBaseline ? -1 : 1) * (module.total() - others[module.info.path]), step);
        for (const ModuleColumn column : {Forward, Backward, Recomputed, Difference}) {
            item->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
        }
        item->setExpanded(module.total() > step / 10);
        callers.push_back(items_[module.info.path] = item);
    }
}

void ModelPage::choose(const std::string& path) {
    if (set().runs.empty()) {
        return;
    }
    const Analysis& analysis = set().runs[shownRun()].analysis();
    const auto item = items_.find(path);
    chosen_ = item != items_.end() ? path : "";
    const QSignalBlocker quiet(tree_);
    if (item == items_.end()) {
        tree_->clearSelection();
    } else {
        tree_->setCurrentItem(item->second);
        tree_->scrollToItem(item->second);
    }
    wholeModel_->setEnabled(!chosen_.empty());
    scope_->setText(items_.empty()
                        ? "This run shows no modules."
                        : (chosen_.empty() ? "Click a module for its lines and operators" : qt(chosen_)));
    flames_->setChosen(chosen_);
    source_->setContent(sourceListing(analysis, chosen_));
    roofline_->setOperators(operatorsIn(analysis.run, analysis.code, chosen_), analysis.code.roofline);
}

} // namespace stepscope::ui
