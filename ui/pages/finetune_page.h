#pragma once

#include "ui/models/job_queue.h"
#include "ui/pages/spec_form.h"

namespace stepscope::ui {

/// A fine-tune that is offered for review: a run to repeat, or a run with a fix.
struct FinetuneOffer {
    struct Fix {
        FinetuneSpec before;
        Range savingPerStep;
        std::filesystem::path baseline;
    };

    FinetuneSpec spec;
    QString name;
    std::optional<Fix> fix;
};

/// Asks for a built-in fine-tune. It opens with the last one's options.
class FinetunePage : public QWidget {
public:
    explicit FinetunePage(JobQueue& jobs);

    /// Receives the run to compare with, where a fix is tried.
    std::function<void(const std::optional<std::filesystem::path>& baseline)> onStart;
    std::function<void()> onRefused;

    /// Without an offer, the options stay as they are.
    void present(const std::optional<FinetuneOffer>& offer);

private:
    /// Throws UsageError.
    [[nodiscard]] JobRequest request() const;
    void useFile(bool save);
    void tell(const QString& problem);
    void check();
    void start();

    JobQueue& jobs_;
    int job_ = 0;
    std::optional<FinetuneOffer> offer_;
    QCheckBox* largestBatch_;
    SpecEditor* editor_;
    QLineEdit* name_;
    QPushButton* start_;
    QLineEdit* command_ = makeField("Command line", {});
    QLabel* fix_ = makeParagraph({}, "");
    QLabel* problem_ = makeParagraph({}, "error");
    QLabel* warnings_ = makeParagraph({}, "warning");
};

} // namespace stepscope::ui
