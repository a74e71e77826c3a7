#include "ui/pages/record_page.h"

#include "core/base/error.h"
#include "core/base/secrets.h"
#include "core/base/shell_words.h"
#include "core/jobs/record_job.h"
#include "core/jobs/tune/tuner.h"
#include "ui/models/command_words.h"
#include "ui/models/text.h"
#include "ui/pages/spec_form.h"

#include <QFileDialog>
#include <QFormLayout>
#include <QRegularExpression>
#include <QSettings>

namespace stepscope::ui {
namespace {

std::vector<std::string> commandToRecord(const QString& line) {
    QStringList words = splitCommand(line);
    if (words.isEmpty()) {
        throw UsageError("Type the command that starts your training, such as: python train.py");
    }
    if (line.contains(qt(maskedSecret))) {
        throw UsageError(
            "A secret in this command was masked when it was stored. Type it again in place of ***.");
    }
    static const QRegularExpression assignment(R"(^\w+=)");
    if (words.front().contains(assignment)) {
        words.prepend("env");
    }
    return fromWords(words);
}

} // namespace

RecordPage::RecordPage(JobQueue& jobs, Purpose purpose) : jobs_(jobs), tunes_(purpose == Purpose::Tune) {
    const QSettings settings;
    command_->setText(settings.value("recordCommand").toString());
    folder_->setText(settings.value("recordFolder", QDir::currentPath()).toString());
    host_->setToolTip("Runs the command there through your own ssh, which must not ask for a password");
    // The folder on one machine means nothing on another.
    connect(host_, &QLineEdit::textChanged, this, [this](const QString& host) {
        folder_->setPlaceholderText(host.isEmpty() ? "Where the command runs" : "The home folder there");
        if (!host.isEmpty() && folder_->text() == QDir::currentPath()) {
            folder_->clear();
        }
    });
    host_->setText(settings.value("recordHost").toString());
    nameWidget(steps_, "Step limit");
    steps_->setRange(0, std::numeric_limits<int>::max());
    steps_->setSpecialValueText("the whole job");
    steps_->setSuffix(" steps");
    steps_->setToolTip("Ends the script cleanly after this many steps. About 50 give an answer.");
    kernels_->setChecked(true);
    problem_->setObjectName("Record problem");
    connect(command_, &QLineEdit::returnPressed, this, &RecordPage::start);
    setFocusProxy(command_);

    auto* form = new QFormLayout;
    form->addRow("Command", rowOf({command_, makeButton("Script…", [this] { chooseScript(); })}, 6));
    form->addRow("Host", host_);
    form->addRow("Folder", withBrowse(folder_, folder_, "Choose the working folder", true));
    nameWidget(budget_, "Budget");
    budget_->setRange(1, 1440);
    budget_->setValue(10);
    budget_->setSuffix(" minutes");
    allowed_->setToolTip("The loosest class of change to keep. identical is the strictest, then rounding, "
                         "precision and draws.");
    QFrame* recording = makeFrame(rowOf({steps_, kernels_, Stretch{}}, 16), "", {});
    QFrame* tuning = makeFrame(rowOf({budget_, makeLabel("Allow"), allowed_, Stretch{}}, 16), "", {});
    form->addRow("Stop after", recording);
    form->addRow("Apply", changes_);
    form->addRow("Search for", tuning);
    form->addRow("Name", name_);
    form->setRowVisible(recording, !tunes_);
    form->setRowVisible(changes_, !tunes_);
    form->setRowVisible(tuning, tunes_);
    preview_->setObjectName("Command to start");
    preview_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    for (const QLineEdit* field : {command_, folder_, host_, changes_}) {
        connect(field, &QLineEdit::textChanged, this, &RecordPage::preview);
    }
    for (const QSpinBox* number : {steps_, budget_}) {
        connect(number, &QSpinBox::valueChanged, this, &RecordPage::preview);
    }
    connect(kernels_, &QCheckBox::toggled, this, &RecordPage::preview);
    preview();

    QFrame* here = makeFormCard(columnOf(
        {makeHeading(tunes_ ? "Find and prove faster settings" : "Record your own training script", 18),
         makeParagraph(
             tunes_ ? trialNotice
                    : "It runs unchanged, in your own Python environment, and nothing is installed there. "
                      "Name that environment's interpreter, such as .venv/bin/python, or use torchrun or "
                      "accelerate launch."),
         form, preview_, problem_,
         rowOf({Stretch{},
                makePrimaryButton(tunes_ ? "Start tuning" : "Start recording", [this] { start(); })})},
        10));
    if (tunes_) {
        stackCards(this, {here});
        return;
    }
    QFrame* elsewhere = makeFormCard(
        columnOf({makeHeading("Training where ssh does not reach?"),
                  makeParagraph("Record there, then drop the one file that it leaves on this window."),
                  makeParagraph("On a server:  stepscope record -o run.stepscope -- python train.py", ""),
                  makeParagraph("In a notebook:  with stepscope.record(\"name\"): trainer.train()", "")}));
    stackCards(this, {here, elsewhere});
}

void RecordPage::offer(const ScriptOffer& offer) {
    command_->setText(offer.command);
    changes_->setText(offer.changes.join(' '));
    if (!offer.host.isEmpty() || !offer.folder.isEmpty()) {
        host_->setText(offer.host);
        folder_->setText(offer.folder);
    }
}

void RecordPage::chooseScript() {
    const QFileInfo script(
        QFileDialog::getOpenFileName(this, "Choose the script", folder_->text(), "Python (*.py)"));
    if (script.exists()) {
        const bool ownEnvironment = script.dir().exists(".venv/bin/python");
        folder_->setText(script.path());
        command_->setText(qt(
            shellJoin({ownEnvironment ? ".venv/bin/python" : "python3", script.fileName().toStdString()})));
    }
}

JobRequest RecordPage::request() const {
    const std::vector<std::string> command = commandToRecord(command_->text());
    const QString folder = folder_->text().trimmed();
    const QString host = host_->text().trimmed();
    QStringList arguments{"--kernels", kernels_->isChecked() ? "window" : "off"};
    if (tunes_) {
        arguments = {"--budget", QString::number(60 * budget_->value()), "--allow", allowed_->currentText()};
    }
    if (!host.isEmpty()) {
        arguments << "--on=" + host + (folder.isEmpty() ? "" : ":" + folder);
    }
    if (steps_->value() > 0) {
        arguments << "--steps" << QString::number(steps_->value());
    }
    for (const std::string& change :
         appliedChanges(tunes_ ? std::vector<std::string>()
                               : fromWords(changes_->text().split(' ', Qt::SkipEmptyParts)))) {
        arguments << "--apply" << qt(change);
    }
    return {tunes_ ? "tune" : "record", arguments << "--" << toWords(command), name_->text().trimmed(),
            qt(defaultRecordName(command)), host.isEmpty() ? folder : QString()};
}

void RecordPage::preview() {
    try {
        const JobRequest job = request();
        preview_->setText("Starts: " + qt(maskedCommandLine(fromWords(QStringList{"stepscope", job.command} +
                                                                      job.arguments))));
    } catch (const Error&) {
        preview_->clear(); // Starting says what is wrong; half-typed text is no fault yet.
    }
}

void RecordPage::start() {
    try {
        const JobRequest job = request();
        const QString folder = folder_->text().trimmed();
        const QString host = host_->text().trimmed();
        if (host.isEmpty() && !QFileInfo(folder).isDir()) {
            throw UsageError("There is no folder " + folder.toStdString() + ".");
        }
        jobs_.add(job);
        QSettings settings;
        settings.setValue("recordCommand", qt(maskedCommandLine(commandToRecord(command_->text()))));
        settings.setValue("recordFolder", folder);
        settings.setValue("recordHost", host);
        problem_->clear();
        name_->clear();
        onStart();
    } catch (const Error& error) {
        problem_->setText(error.what());
    }
}

} // namespace stepscope::ui
