#pragma once

#include "ui/models/job_queue.h"
#include "ui/pages/exporter.h"

#include <QMainWindow>
#include <QSplitter>
#include <QStackedWidget>
#include <QTabBar>

namespace stepscope::ui {

class LibraryPanel;
class NewRunDialog;
class RecordPage;

class MainWindow : public QMainWindow {
public:
    enum Page { Overview, Timeline, Kernels, Settings, Record, Sweep, Estimate };

    /// Opens `references`, or without any the runs that were ticked last time.
    explicit MainWindow(const Library& library, const QStringList& references = {});
    ~MainWindow() override;

    [[nodiscard]] Workspace& workspace() { return workspace_; }
    [[nodiscard]] JobQueue& jobs() { return jobs_; }
    void showPage(Page page);

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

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

    /// An empty list, as from a cancelled dialog, does nothing.
    void openOnOverview(const QStringList& files);
    void openFiles();
    void newRun(const std::optional<FinetuneSpec>& spec = {}, const QString& name = {});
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
    QSplitter* jobSplit_ = new QSplitter(Qt::Vertical);
    LibraryPanel* library_ = nullptr;
    RecordPage* record_ = nullptr;
    QWidget* welcome_ = nullptr;
    NewRunDialog* newRun_ = nullptr;
    Background specReader_;
};

} // namespace stepscope::ui
