#include "ui/pages/finetune_page.h"

#include "core/base/error.h"
#include "core/base/shell_words.h"
#include "core/base/units.h"
#include "core/jobs/finetune/spec_file.h"
#include "core/jobs/finetune_job.h"
#include "core/report/metrics.h"
#include "ui/models/command_words.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

#include <QFileDialog>
#include <QSettings>

namespace stepscope::ui {

FinetunePage::FinetunePage(JobQueue& jobs)
    : jobs_(jobs), largestBatch_(makeSwitch("Find the largest batch that fits", [this] { check(); })),
      editor_(new SpecEditor([this] { check(); }, largestBatch_)),
      name_(makeField("Run name", "Made from the model and the precision", [this] { check(); })),
      start_(makePrimaryButton("Start", [this] { start(); })) {
    largestBatch_->setToolTip("Tries a few steps at growing batch sizes first, as --batch max does");
    command_->setReadOnly(true);
    fix_->setObjectName("Fix to try");
    fix_->setFont(uiFont(14, true));
    problem_->setObjectName("New run problem");
    warnings_->setObjectName("New run warnings");
    connect(name_, &QLineEdit::returnPressed, start_, &QPushButton::click);
    setFocusProxy(start_);
    stackCards(
        this,
        {makeFormCard(columnOf(
            {makeHeading("Fine-tune a model and profile it", 18),
             makeParagraph("A preset needs no download. Without a data file, tokens are generated."), fix_,
             editor_, labelled("Name", name_), labelled("Command line", command_), warnings_, problem_,
             rowOf({makeButton("Load…", [this] { useFile(false); }),
                    makeButton("Save…", [this] { useFile(true); }), Stretch{}, start_})}))});
    connect(&jobs, &JobQueue::finished, this, [this](const JobResult& result) {
        if (result.id == job_ && result.failed() && !std::filesystem::exists(result.runFile)) {
            tell(result.message);
            onRefused();
        }
    });
    try {
        editor_->write(
            specFromText(QSettings().value("lastFinetune", "{}").toString().toStdString(), "The last run"));
    } catch (const Error&) {
        // It was saved by a version with other options.
        editor_->write({});
    }
    check();
}

void FinetunePage::present(const std::optional<FinetuneOffer>& offer) {
    offer_ = offer;
    name_->setText(offer ? offer->name : "");
    if (offer) {
        editor_->write(offer->spec);
        largestBatch_->setChecked(false);
    }
    editor_->markChanges(offer && offer->fix ? std::optional(offer->fix->before) : std::nullopt);
    check();
}

JobRequest FinetunePage::request() const {
    FinetuneSpec spec = editor_->spec();
    if (largestBatch_->isChecked()) {
        spec.batch = FinetuneSpec().batch;
    }
    JobRequest result = finetuneRequest(spec, name_->text().trimmed());
    if (largestBatch_->isChecked()) {
        result.arguments << "--batch"
                         << "max";
    }
    return result;
}

void FinetunePage::tell(const QString& problem) {
    setTextOrHide(problem_, shortened(problem, 600));
}

void FinetunePage::check() {
    QStringList warnings;
    QString fix;
    editor_->findChild<QWidget*>("--batch")->setEnabled(!largestBatch_->isChecked());
    try {
        const FinetuneSpec asked = editor_->spec();
        const JobRequest job = request();
        QStringList words = QStringList{"stepscope", job.command} + job.arguments;
        if (!job.name.isEmpty()) {
            words << "--name" << job.name;
        }
        command_->setText(qt(shellJoin(fromWords(words))));
        command_->setCursorPosition(0);
        if (offer_ && offer_->fix) {
            fix = describeChanges(offer_->fix->before, asked);
            // The prediction is for the fix alone.
            if (asked == offer_->spec && !largestBatch_->isChecked()) {
                fix += "; saves " + qt(formatTimeRange(offer_->fix->savingPerStep)) + " a step, by estimate";
            }
        }
        validate(asked);
        warnings = toWords(finetuneWarnings(asked));
        tell({});
    } catch (const Error& error) {
        tell(error.what());
    }
    setTextOrHide(fix_, fix);
    setTextOrHide(warnings_, warnings.join('\n'));
    start_->setEnabled(problem_->text().isEmpty());
}

void FinetunePage::useFile(bool save) {
    const QString path =
        save ? askSavePath(this, "Save the specification", "finetune", "json")
             : QFileDialog::getOpenFileName(this, "Load a specification", {}, "JSON files (*.json)");
    try {
        if (!path.isEmpty() && save) {
            saveSpec(editor_->spec(), toPath(path), IfExists::Replace);
        } else if (!path.isEmpty()) {
            present(FinetuneOffer{loadSpec(toPath(path)), name_->text()});
        }
    } catch (const Error& error) {
        tell(error.what());
    }
}

void FinetunePage::start() {
    QSettings().setValue("lastFinetune", qt(specToText(editor_->spec())));
    job_ = jobs_.add(request());
    onStart(offer_ && offer_->fix ? std::optional(offer_->fix->baseline) : std::nullopt);
}

} // namespace stepscope::ui
