#include "ui/pages/kernels_page.h"

#include "core/base/units.h"
#include "core/report/bars.h"
#include "core/store/timeline_reader.h"
#include "ui/models/run_tables.h"

namespace stepscope::ui {
namespace {

QString kernelBasis(const RunSet& set) {
    QStringList parts;
    for (const ShownRun& run : set.runs) {
        const Summary& summary = run.analysis().summary;
        QString part = summary.capturedSteps > 0 ? qt(formatCount(summary.capturedSteps, "captured step"))
                                                 : "the whole captured window";
        if (summary.kernels.empty()) {
            part = "nothing captured";
        } else if (summary.kernelsAreOperators) {
            part += ", operators' self time on the CPU";
        }
        parts << shortened(qt(run.name()), 40) + ": " + part + ".";
    }
    return parts.join("  ");
}

} // namespace

KernelsPage::KernelsPage(Workspace& workspace)
    : RunPage(workspace), grouping_(makeChoice("Group kernels", {"By kernel", "By category", "By operator"},
                                               [this] { refresh(); })) {
    QLineEdit* filter = makeField("Filter kernels", "Filter by name, category or precision");
    filter->setClearButtonEnabled(true);
    connect(filter, &QLineEdit::textChanged, table_, &TableView::setFilter);
    QPushButton* copy = makeButton("Copy rows", [this] { table_->actions().front()->trigger(); });
    copy->setToolTip("Copies the selected rows, or all of them, as text");
    setContent(makeFrame(columnOf({rowOf({grouping_, filter, copy}), table_, basis_}), "", {12, 12, 12, 12}));
}

void KernelsPage::refresh() {
    grouper_.stop();
    if (set().runs.empty()) {
        return;
    }
    if (const QString why = qt(categoryBars(set()).whyEmpty); !why.isEmpty()) {
        showMessage(why);
        return;
    }
    basis_->setText(kernelBasis(set()));
    const auto grouping = static_cast<KernelGrouping>(grouping_->currentIndex());
    if (grouping == KernelGrouping::Operator) {
        groupByOperator();
    } else {
        table_->setTable(kernelTable(set(), grouping, {}));
    }
}

void KernelsPage::groupByOperator() {
    const auto work = [this, runs = set()](Task& task) -> Background::Delivery {
        std::vector<std::vector<KernelRow>> rows;
        for (const ShownRun& run : runs.runs) {
            TimelineReader reader(run.loaded->path);
            rows.push_back(kernelsByOperator(run.analysis().summary, run.whole(), run.selection, reader,
                                             [&](double share) {
                                                 task.report((static_cast<double>(rows.size()) + share) /
                                                             static_cast<double>(runs.runs.size()));
                                             }));
        }
        return [this, runs, rows] { table_->setTable(kernelTable(runs, KernelGrouping::Operator, rows)); };
    };
    grouper_.start("Grouping kernels by operator", work, [this](const QString& message) {
        grouping_->setCurrentIndex(0);
        emit workspace().problem(message);
    });
}

} // namespace stepscope::ui
