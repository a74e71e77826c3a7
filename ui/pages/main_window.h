#pragma once

#include "ui/models/job_queue.h"
#include "ui/pages/exporter.h"
#include "ui/pages/page_history.h"

#include <QMainWindow>
#include <QSplitter>
#include <QStackedWidget>
#include <QTabBar>

namespace stepscope::ui {

class LibraryPanel;
class JobPanel;
class NewRunDialog;

class MainWindow : public QMainWindow {
public:
    enum Page { Overview, Timeline, Kernels, Model, Memory, WhatIf, Settings };

    /// Opens `references`, or without any the runs that were ticked last time.
    explicit MainWindow(const Library& library, const QStringList& references = {});
    ~MainWindow() override;

    [[nodiscard]] Workspace& workspace() { return workspace_; }
    [[nodiscard]] JobQueue& jobs() { return jobs_; }
    void showPage(Page page);
    /// Made on first use, which keeps it out of the start-up time.
    NewRunDialog& newRun();

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;

private:
    void addPages();
    void layOut();
    void addMenus();
    void addViewMenu();
    void followJobs();
    void restore(const QStringList& references);
    void remember() const;
    void refreshPage();
    void refreshSelectionBar();
    void focusSearch();

    /// An empty list, as from a cancelled dialog, does nothing.
    void openOnOverview(const QStringList& files);
    void openFiles();
    void tryFix(const ShownRun& run, const Finding& finding);
    void offerTuning();
    void rerun(const LibraryEntry& entry);
    void runDemo();

    Workspace workspace_;
    JobQueue jobs_;
    NoticeBar* notices_ = new NoticeBar("Notice", true);
    NoticeBar* selectionBar_ = new NoticeBar("Selection", false);
    Exporter exporter_{workspace_, *notices_};
    QTabBar* tabs_ = new QTabBar;
    QStackedWidget* pages_ = new QStackedWidget;
    QSplitter* sideSplit_ = new QSplitter(Qt::Horizontal);
    PageHistory history_{*tabs_};
    JobPanel* jobPanel_ = nullptr;
    LibraryPanel* library_ = nullptr;

    QWidget* welcome_ = nullptr;
    NewRunDialog* newRun_ = nullptr;
    Background specReader_;
};

} // namespace stepscope::ui
