#include "ui/pages/main_window.h"

#include "core/base/error.h"
#include "core/base/units.h"
#include "core/jobs/finetune_job.h"
#include "core/jobs/try_fix.h"
#include "core/run/steps.h"

#include "ui/models/command_words.h"
#include "ui/pages/job_panel.h"
#include "ui/pages/kernels_page.h"
#include "ui/pages/library_panel.h"
#include "ui/pages/memory_page.h"
#include "ui/pages/model_page.h"
#include "ui/pages/new_run_dialog.h"
#include "ui/pages/overview_page.h"
#include "ui/pages/settings_page.h"
#include "ui/pages/timeline_page.h"
#include "ui/pages/welcome_page.h"
#include "ui/pages/what_if_page.h"

#include <QCloseEvent>
#include <QMessageBox>
#include <QMimeData>
#include <QRegularExpression>
#include <QSettings>
#include <QToolButton>

namespace stepscope::ui {
namespace {

QStringList droppedFiles(const QDropEvent& event) {
    QStringList files;
    for (const QUrl& url : event.mimeData()->urls()) {
        if (url.isLocalFile()) {
            files << url.toLocalFile();
        }
    }
    return files;
}

ScriptOffer scriptOfferOf(const Run& run, const QStringList& changes) {
    const QString remote = qt(run.factText(FactKey::RemoteHost));
    // An IPv6 address is in brackets.
    const qsizetype colon = remote.indexOf(':', std::max<qsizetype>(remote.indexOf(']'), 0));
    const QString folder = remote.isEmpty() ? qt(run.factText(FactKey::WorkingFolder))
                                            : (colon < 0 ? "" : remote.mid(colon + 1));
    return {qt(run.info.source), folder, remote.left(colon), changes};
}

QString describeSelection(const RunSet& set) {
    const ShownRun& run =
        *std::ranges::find_if(set.runs, [](const ShownRun& other) { return other.selection.has_value(); });
    const auto steps = static_cast<std::int64_t>(firstRankSteps(run.analysis().run).size());
    return QString("Figures, findings and tables cover the selected range: %1 and %2 of %3.")
        .arg(qt(formatDuration(toSeconds(run.selection->length()))), qt(formatCount(steps, "step")),
             qt(run.name()));
}

} // namespace

MainWindow::MainWindow(const Library& library, const QStringList& references)
    : workspace_(library), jobs_(workspace_.library()) {
    // Loading starts first, so that it runs while the widgets are made.
    restore(references);
    applyPalette(static_cast<ThemeChoice>(QSettings().value("theme").toInt()));
    setWindowTitle("Stepscope");
    setWindowIcon(QIcon(":/icons/stepscope.svg"));
    setAcceptDrops(true);
    addPages();
    layOut();
    addMenus();
    applyStyleSheet();
    followJobs();
    connect(&workspace_, &Workspace::problem, notices_, &NoticeBar::warn);
    connect(&workspace_, &Workspace::timelineRequested, this, [this] { showPage(Timeline); });
    connect(&workspace_, &Workspace::ticksChanged, this, &MainWindow::refreshPage);
    connect(&workspace_, &Workspace::runsChanged, this, &MainWindow::refreshSelectionBar);
    refreshPage();
    pages_->setFocus();
}

MainWindow::~MainWindow() {
    // The widgets refer to the workspace and the queue, so they must go first.
    delete newRun_;
    delete takeCentralWidget();
}

void MainWindow::addPages() {
    auto* overview = new OverviewPage(workspace_);
    auto* model = new ModelPage(workspace_);
    auto* settings = new SettingsPage(workspace_);

    for (const auto& [title, page] : {std::pair<const char*, QWidget*>{"Overview", overview},
                                      {"Timeline", new TimelinePage(workspace_)},
                                      {"Kernels", new KernelsPage(workspace_)},
                                      {"Model", model},
                                      {"Memory", new MemoryPage(workspace_)},
                                      {"What if", new WhatIfPage(workspace_)},
                                      {"Settings", settings}}) {
        nameWidget(page, QString(title) + " page");
        tabs_->addTab(title);
        pages_->addWidget(page);
    }
    welcome_ = makeWelcomePage([this] { runDemo(); }, [this] { newRun().present(NewRunDialog::Record); },
                               [this] { openFiles(); });
    pages_->addWidget(welcome_);
    overview->onFocusElsewhere = [this, settings](const Focus& focus) {
        showPage(focus.view == Focus::View::Settings
                     ? Settings
                     : (focus.view == Focus::View::Memory ? Memory : Kernels));
        settings->showSetting(focus.setting);
    };
    overview->onShowCode = [this, model](std::size_t run, const Finding& finding) {
        showPage(Model);
        model->showModule(run, finding.where.empty() ? "" : finding.where.front().module);
    };
    overview->onTryFix = [this](const ShownRun& run, const Finding& finding) { tryFix(run, finding); };
    nameWidget(tabs_, "Pages");
    tabs_->setDrawBase(false);
    tabs_->setExpanding(false);
    connect(tabs_, &QTabBar::currentChanged, this, &MainWindow::refreshPage);
    // So that the timeline's keys work at once.
    connect(
        tabs_, &QTabBar::tabBarClicked, this, [this] { pages_->currentWidget()->setFocus(); },
        Qt::QueuedConnection);
}

void MainWindow::layOut() {
    library_ = new LibraryPanel(workspace_);
    library_->onRerun = [this](const LibraryEntry& entry) { rerun(entry); };
    library_->onDeleted = [this](const QString& name) {
        notices_->tell("Deleted " + name + ". It can be restored until this window closes.", "Undo",
                       [this] { library_->undoDelete(); });
    };
    QPushButton* pdf = makeButton("Export PDF", [this] { exporter_.exportPdf(); });
    pdf->setEnabled(false);
    connect(&workspace_, &Workspace::runsChanged, pdf,
            [this, pdf] { pdf->setEnabled(!workspace_.runs().runs.empty()); });
    auto* back = new QToolButton;
    back->setDefaultAction(&history_.back());
    back->setAutoRaise(true);
    nameWidget(back, "Back");
    QFrame* top = makeFrame(rowOf({back, tabs_, Stretch{}, makeButton("Tune", [this] { offerTuning(); }), pdf,
                                   makePrimaryButton("New run", [this] { newRun().present(); })}),
                            "bar", {8, 0, 12, 0});
    jobPanel_ = new JobPanel(jobs_);
    QBoxLayout* column = columnOf({top, notices_, selectionBar_, pages_, new ActivityBar, jobPanel_}, 0);
    column->setStretchFactor(pages_, 1);

    sideSplit_->addWidget(library_);
    sideSplit_->addWidget(makeFrame(column, "", {}));
    setCentralWidget(sideSplit_);

    const QSettings settings;
    resize(1280, 800);
    restoreGeometry(settings.value("geometry").toByteArray());

    sideSplit_->setSizes({250, 1030});

    sideSplit_->setStretchFactor(1, 1);

    sideSplit_->restoreState(settings.value("sideSplit").toByteArray());
    sideSplit_->setHandleWidth(1);
    sideSplit_->setChildrenCollapsible(false);
}

void MainWindow::followJobs() {
    connect(&jobs_, &JobQueue::runAppeared, this,
            [this](const std::filesystem::path& runFile) { workspace_.add({runFile}); });
    connect(&jobs_, &JobQueue::started, notices_, &QWidget::hide);
    connect(&jobs_, &JobQueue::finished, this, [this](const JobResult& result) {
        workspace_.followChanges();
        library_->model().refresh();
        if (!result.tuned.empty()) {
            workspace_.show(result.tuned);
            showPage(Overview);
            jobPanel_->showOutput();
        }
        if (result.failed()) {
            notices_->warn(result.name + " failed. " + result.message);
        }
    });
}

void MainWindow::restore(const QStringList& references) {
    if (!references.isEmpty()) {
        workspace_.open(references);
        return;
    }
    const QSettings settings;
    if (settings.value("library").toString() == qt(workspace_.library().folder().string())) {
        Paths paths;
        for (const QString& path : settings.value("ticked").toStringList()) {
            paths.push_back(toPath(path));
        }
        workspace_.show(paths);
        QTimer::singleShot(0, this, [this, page = settings.value("page").toInt()] {
            tabs_->setCurrentIndex(page);
            history_.clear();
        });
    }
}

void MainWindow::remember() const {
    QStringList ticked;
    for (const auto& path : workspace_.ticked()) {
        ticked << qt(path.string());
    }
    QSettings settings;
    settings.setValue("library", qt(workspace_.library().folder().string()));
    settings.setValue("ticked", ticked);
    settings.setValue("page", tabs_->currentIndex());
    settings.setValue("geometry", saveGeometry());
    settings.setValue("sideSplit", sideSplit_->saveState());
}

void MainWindow::showPage(Page page) {
    tabs_->setCurrentIndex(page);
    pages_->currentWidget()->setFocus();
}

void MainWindow::refreshPage() {
    const bool welcome = tabs_->currentIndex() == Overview && workspace_.ticked().empty();
    pages_->setCurrentWidget(welcome ? welcome_ : pages_->widget(tabs_->currentIndex()));
}

void MainWindow::refreshSelectionBar() {
    if (workspace_.runs().hasSelection()) {
        selectionBar_->tell(describeSelection(workspace_.runs()), "Clear selection",
                            [this] { workspace_.select({}); });
    } else {
        selectionBar_->hide();
    }
}

void MainWindow::focusSearch() {
    for (QLineEdit* field :
         pages_->currentWidget()->findChildren<QLineEdit*>(QRegularExpression("Search|Filter"))) {
        if (field->isVisible() && !field->hasFocus()) {
            field->setFocus();
            field->selectAll();
            return;
        }
    }
    library_->focusSearch();
}

NewRunDialog& MainWindow::newRun() {
    if (newRun_ == nullptr) {
        newRun_ = new NewRunDialog(jobs_, workspace_, this);
        newRun_->onSweepCompared = [this](const QString& remark) {
            showPage(Overview);
            notices_->tell(remark);
            connect(&workspace_, &Workspace::ticksChanged, notices_, &QWidget::hide,
                    Qt::SingleShotConnection);
        };
    }
    return *newRun_;
}

void MainWindow::tryFix(const ShownRun& run, const Finding& finding) {
    if (const auto changes = changesToApply(run.whole(), finding); !changes.empty()) {
        newRun().offerScript(NewRunDialog::Record, scriptOfferOf(run.whole(), toWords(changes)));
        return;
    }
    auto before = specOfRun(run.whole());
    if (const auto fixed = proposeFix(run.whole(), finding); fixed && before) {
        before->saveTo = fixed->spec.saveTo;
        // The run file may be untrusted, so the user reviews its options before anything starts.
        newRun().offerFinetune({fixed->spec,
                                qt(workspace_.library().unusedName(run.whole().info.name + "-fixed")),
                                FinetuneOffer::Fix{*before, finding.savingPerStep, run.loaded->path}});
    }
}

void MainWindow::offerTuning() {
    const std::vector<ShownRun>& runs = workspace_.runs().runs;
    const auto script =
        std::ranges::find_if(runs, [](const ShownRun& run) { return isRecordedCommand(run.whole()); });
    if (script != runs.end()) {
        newRun().offerScript(NewRunDialog::Tune, scriptOfferOf(script->whole(), {}));
    } else {
        newRun().present(NewRunDialog::Tune);
    }
}

void MainWindow::rerun(const LibraryEntry& entry) {
    if (entry.info.kind == RunKind::Record) {
        newRun().offerScript(NewRunDialog::Record, {qt(entry.info.source)});
        return;
    }
    const auto work = [this, entry, library = workspace_.library()](Task&) -> Background::Delivery {
        const auto spec = specOfRun(openRun(library, entry.path.string()));
        if (!spec) {
            throw Error("This version cannot read the options of " + entry.info.name + ".");
        }
        return [this, spec] { newRun().offerFinetune({*spec}); };
    };
    specReader_.start("Reading the run", work, [this](const QString& message) { notices_->warn(message); });
}

void MainWindow::runDemo() {
    if (jobs_.busy()) {
        return;
    }
    // One thread, because threads that wait for each other make a busy machine's steps erratic.
    for (const auto& [name, recompute] : {std::pair{"demo-checkpointing", true}, {"demo-plain", false}}) {
        JobRequest request = finetuneRequest(
            {.model = "distilbert-tiny", .steps = 40, .threads = 1, .gradCheckpointing = recompute});
        request.defaultName = name;
        jobs_.add(request);
    }
}

void MainWindow::closeEvent(QCloseEvent* event) {
    if (jobs_.busy()) {
        QMessageBox question(QMessageBox::Question, "A job is running",
                             jobs_.currentName() +
                                 " is still running. Closing ends it; its steps so far are kept.",
                             QMessageBox::NoButton, this);
        question.setTextFormat(Qt::PlainText);
        const QPushButton* end = question.addButton("End it and close", QMessageBox::DestructiveRole);
        question.setDefaultButton(question.addButton("Keep running", QMessageBox::RejectRole));
        question.exec();
        if (question.clickedButton() != end) {
            event->ignore();
            return;
        }
        jobs_.cancelAll();
    }
    remember();
}

void MainWindow::mousePressEvent(QMouseEvent* event) {
    if (event->button() == Qt::BackButton) {
        history_.back().trigger();
    }
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    if (!droppedFiles(*event).isEmpty()) {
        event->setDropAction(Qt::CopyAction);
        event->accept();
    }
}

void MainWindow::dropEvent(QDropEvent* event) {
    // A move would have the file manager delete the original.
    event->setDropAction(Qt::CopyAction);
    event->accept();
    openOnOverview(droppedFiles(*event));
}

} // namespace stepscope::ui
