#pragma once

#include "core/jobs/sweep_results.h"
#include "ui/charts/chart_views.h"
#include "ui/models/job_queue.h"
#include "ui/models/workspace.h"
#include "ui/pages/spec_form.h"
#include "ui/widgets/table_view.h"

#include <QSpinBox>

namespace stepscope::ui {

/// Runs every combination of some options, and ranks them while they run.
class SweepPage : public QWidget {
public:
    SweepPage(JobQueue& jobs, Library library);

    /// Receives a run of each variant, the baseline's first, and how their figures relate to the sweep's.
    std::function<void(const Paths&, const QString& remark)> onCompare;

protected:
    void changeEvent(QEvent* event) override;

private:
    /// Throws UsageError.
    [[nodiscard]] SweepPlan plan() const;
    void check();
    void start();
    void rank();
    void showResults();
    void compareRuns();

    JobQueue& jobs_;
    Library library_;
    SpecEditor* base_;
    QLineEdit* axes_;
    QSpinBox* repeats_ = new QSpinBox;
    QLineEdit* command_ = makeField("Sweep command line", {});
    QLabel* problem_ = makeParagraph({}, "error");
    QLabel* warnings_ = makeParagraph({}, "warning");
    QPushButton* start_;
    QFrame* resultCard_ = nullptr;
    QLabel* summary_ = makeParagraph({}, "");
    BarView* chart_ = new BarView("Sweep ranking");
    TableView* table_ = new TableView("Sweep table", false);
    SweepPlan shown_;
    std::optional<SweepResults> results_;
    Background ranker_;
};

} // namespace stepscope::ui
