#pragma once

#include "ui/models/job_queue.h"
#include "ui/pages/spec_form.h"

#include <QDialog>

namespace stepscope::ui {

/// Asks for a fine-tune, then follows it. If the run fails, the form comes back with the reason.
class NewRunDialog : public QDialog {
public:
    NewRunDialog(JobQueue& jobs, QWidget* parent);

    /// With the last run's specification, unless one is given.
    void present(const std::optional<FinetuneSpec>& spec, const QString& name);
    /// Whether this dialog will show how the job ends.
    [[nodiscard]] bool follows(int job) const { return isVisible() && job == job_; }

private:
    QWidget* makeForm();
    QWidget* makeProgress();

    void useFile(bool save);
    void tell(const QString& problem);
    void check();
    void start();
    void showForm(bool form);
    void onFinished(const JobResult& result);

    JobQueue& jobs_;
    int job_ = 0;
    SpecEditor* editor_ = nullptr;
    QLineEdit* name_ = nullptr;
    QLineEdit* command_ = nullptr;
    QLabel* problem_ = makeParagraph({}, "error");
    QLabel* warnings_ = makeParagraph({}, "warning");

    QLabel* waiting_ = makeParagraph("Waiting for the job before it:");
    QPushButton* start_ = nullptr;
    QWidget* form_;
    QWidget* progress_;
};

} // namespace stepscope::ui
