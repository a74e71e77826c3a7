#include "ui/pages/new_run_dialog.h"

#include "core/base/error.h"
#include "core/base/shell_words.h"
#include "core/jobs/finetune/spec_file.h"
#include "core/jobs/finetune_job.h"

#include "ui/models/command_words.h"
#include "ui/models/text.h"
#include "ui/pages/job_panel.h"

#include <QFileDialog>
#include <QSettings>

namespace stepscope::ui {

NewRunDialog::NewRunDialog(JobQueue& jobs, QWidget* parent)
    : QDialog(parent), jobs_(jobs), form_(makeForm()), progress_(makeProgress()) {
    nameWidget(this, "New run dialog");
    setWindowTitle("New run");
    setLayout(columnOf({form_, progress_}));
    layout()->setSizeConstraint(QLayout::SetFixedSize);
    start_->setDefault(true);
    showForm(true);
    connect(&jobs, &JobQueue::finished, this, &NewRunDialog::onFinished);
    connect(&jobs, &JobQueue::changed, this, [this] { waiting_->setVisible(jobs_.currentId() != job_); });
    try {
        editor_->write(
            specFromText(QSettings().value("lastFinetune", "{}").toString().toStdString(), "The last run"));
    } catch (const Error&) {
        // It was saved by a version with other options.
        editor_->write({});
    }
}

QWidget* NewRunDialog::makeForm() {
    editor_ = new SpecEditor([this] { check(); });
    name_ = makeField("Run name", "Made from the model and the precision", [this] { check(); });
    command_ = makeField("Command line", {});
    command_->setReadOnly(true);
    problem_->setObjectName("New run problem");
    start_ = makePrimaryButton("Start", [this] { start(); });

    warnings_->setObjectName("New run warnings");
    QFrame* frame = makeFrame(
        columnOf({makeParagraph("Fine-tune a model and profile it. A preset needs no "
                                "download; without a data file, tokens are generated."),
                  editor_, labelled("Name", name_), labelled("Command line", command_), warnings_, problem_,
                  rowOf({makeButton("Load…", [this] { useFile(false); }),
                         makeButton("Save…", [this] { useFile(true); }), Stretch{},
                         makeButton("Close", [this] { reject(); }), start_})}),
        "", {18, 14, 18, 14});
    frame->setFixedWidth(700);
    return frame;
}

QWidget* NewRunDialog::makeProgress() {
    QFrame* frame =
        makeFrame(columnOf({waiting_, new JobProgress(jobs_),
                            rowOf({makeButton("Queue another", [this] { showForm(true); }), Stretch{},
                                   makeButton("Cancel", [this] { jobs_.cancel(job_); }),
                                   makePrimaryButton("Watch in the window", [this] { accept(); })})},
                           14),
                  "", {18, 16, 18, 14});
    frame->setFixedWidth(560);
    return frame;
}

void NewRunDialog::present(const std::optional<FinetuneSpec>& spec, const QString& name) {
    name_->setText(name);
    if (spec) {
        editor_->write(*spec);
    }
    showForm(true);
    check();
    show();
    raise();
    activateWindow();
}

void NewRunDialog::showForm(bool form) {
    form_->setVisible(form);
    progress_->setVisible(!form);
    job_ = form ? 0 : job_;
}

void NewRunDialog::tell(const QString& problem) {
    setTextOrHide(problem_, shortened(problem, 600));
}

void NewRunDialog::check() {
    QStringList warnings;
    try {
        const FinetuneSpec asked = editor_->spec();
        const std::string name = name_->text().trimmed().toStdString();
        command_->setText(
            qt(finetuneCommandLine(asked) + (name.empty() ? "" : " " + shellJoin({"--name", name}))));
        command_->setCursorPosition(0);
        validate(asked);
        warnings = toWords(finetuneWarnings(asked));
        tell({});
    } catch (const Error& error) {
        tell(error.what());
    }
    setTextOrHide(warnings_, warnings.join('\n'));
    start_->setEnabled(problem_->text().isEmpty());
}

void NewRunDialog::useFile(bool save) {
    const QString path =
        save ? askSavePath(this, "Save the specification", "finetune", "json")
             : QFileDialog::getOpenFileName(this, "Load a specification", {}, "JSON files (*.json)");
    try {
        if (!path.isEmpty() && save) {
            saveSpec(editor_->spec(), toPath(path), IfExists::Replace);
        } else if (!path.isEmpty()) {
            editor_->write(loadSpec(toPath(path)));
        }
    } catch (const Error& error) {
        tell(error.what());
    }
}

void NewRunDialog::start() {
    QSettings().setValue("lastFinetune", qt(specToText(editor_->spec())));
    job_ = jobs_.add(finetuneRequest(editor_->spec(), name_->text().trimmed()));
    showForm(false);
}

void NewRunDialog::onFinished(const JobResult& result) {
    if (result.id != job_) {
        return;
    }
    showForm(true);
    if (result.failed()) {
        tell(result.message);
    } else {
        accept();
    }
}

} // namespace stepscope::ui
