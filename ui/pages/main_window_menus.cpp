#include "core/base/resources.h"
#include "ui/models/theme.h"
#include "ui/pages/job_panel.h"
#include "ui/pages/library_panel.h"
#include "ui/pages/main_window.h"
#include "ui/pages/new_run_dialog.h"
#include "ui/pages/welcome_page.h"

#include <QActionGroup>
#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QMenuBar>
#include <QMessageBox>
#include <QSettings>

namespace stepscope::ui {

void MainWindow::addMenus() {
    QMenu* file = menuBar()->addMenu("&File");
    file->addAction("New run…", QKeySequence::New, this, [this] { newRun().present(); });
    file->addAction("Record a script…", Qt::CTRL | Qt::Key_R, this,
                    [this] { newRun().present(NewRunDialog::Record); });
    file->addAction("Tune a script…", this, &MainWindow::offerTuning);
    file->addAction("Sweep…", this, [this] { newRun().present(NewRunDialog::Sweep); });
    file->addAction("Estimate…", this, [this] { newRun().present(NewRunDialog::Estimate); });
    file->addSeparator();
    file->addAction("Open files…", QKeySequence::Open, this, &MainWindow::openFiles);
    file->addAction("Open a folder…", Qt::CTRL | Qt::SHIFT | Qt::Key_O, this, [this] {
        const QString folder = QFileDialog::getExistingDirectory(this, "Open a folder of traces or journals");
        openOnOverview(folder.isEmpty() ? QStringList() : QStringList{folder});
    });
    file->addAction("Paste a console log", Qt::CTRL | Qt::SHIFT | Qt::Key_V, this, [this] {
        workspace_.openText(QApplication::clipboard()->text());
        showPage(Overview);
    });
    file->addSeparator();
    exporter_.addActionsTo(*file);
    file->addSeparator();
    file->addAction("Quit", Qt::CTRL | Qt::Key_Q, this, &QWidget::close);

    QMenu* runs = menuBar()->addMenu("&Runs");

    runs->addAction("Untick all", Qt::CTRL | Qt::Key_U, this, [this] { workspace_.show({}); });
    runs->addSeparator();
    runs->addActions(library_->runActions());

    addViewMenu();

    QMenu* help = menuBar()->addMenu("&Help");
    help->addAction("Run the demo", this, [this] {
        workspace_.show({});
        runDemo();
    });
    help->addAction("Keys and gestures", Qt::Key_F1, this,
                    [this] { QMessageBox::about(this, "Keys and gestures", shortcutsText()); });
    help->addAction("About Stepscope", this, [this] {
        QMessageBox::about(this, "About Stepscope",
                           plainTooltip("Stepscope " + qt(productVersion()) +
                                        "\nA profiler for PyTorch training.\n\nLibrary: " +
                                        qt(workspace_.library().folder().string())));
    });
}

void MainWindow::addViewMenu() {
    QMenu* view = menuBar()->addMenu("&View");
    for (int page = 0; page < tabs_->count(); ++page) {
        view->addAction(tabs_->tabText(page), Qt::CTRL | static_cast<Qt::Key>(Qt::Key_1 + page), this,
                        [this, page] { showPage(static_cast<Page>(page)); });
    }
    view->addAction(&history_.back());
    view->addSeparator();
    view->addAction("Search", QKeySequence::Find, this, &MainWindow::focusSearch);
    view->addAction("Job output", this, [this] { jobPanel_->showOutput(); });
    QAction* clear =
        view->addAction("Clear the selected range", Qt::Key_Escape, this, [this] { workspace_.select({}); });
    clear->setEnabled(false);
    connect(&workspace_, &Workspace::runsChanged, clear,
            [this, clear] { clear->setEnabled(workspace_.runs().hasSelection()); });
    view->addSeparator();
    auto* themes = new QActionGroup(this);
    for (const auto& [title, choice] : {std::pair{"Theme of the desktop", ThemeChoice::System},
                                        {"Light theme", ThemeChoice::Light},
                                        {"Dark theme", ThemeChoice::Dark}}) {
        QAction* action = view->addAction(title, this, [this, theme = choice] {
            QSettings().setValue("theme", static_cast<int>(theme));
            applyPalette(theme);
            applyStyleSheet();
            emit workspace_.runsChanged();
        });
        action->setCheckable(true);
        action->setChecked(QSettings().value("theme").toInt() == static_cast<int>(choice));
        themes->addAction(action);
    }
}

void MainWindow::openOnOverview(const QStringList& files) {
    if (!files.isEmpty()) {
        workspace_.open(files);
        showPage(Overview);
    }
}

void MainWindow::openFiles() {
    openOnOverview(QFileDialog::getOpenFileNames(this, "Open runs or traces"));
}

} // namespace stepscope::ui
