#pragma once

#include "core/jobs/export_runs.h"
#include "ui/models/workspace.h"
#include "ui/widgets/notice_bar.h"

#include <QMenu>

#include <list>

namespace stepscope::ui {

/// The window's exports: it asks where to, writes, and says how it went.
class Exporter {
public:
    Exporter(Workspace& workspace, NoticeBar& notices) : workspace_(workspace), notices_(notices) {}

    /// They are enabled while a run is on show.
    void addActionsTo(QMenu& menu);
    void exportPdf();

private:
    void exportFile(const Paths& runs, const QString& name, ExportFormat format);
    /// Off the GUI thread, where the user can cancel it.
    void write(const QString& title, const QString& path, const std::function<void(Task&)>& work);
    void copyMarkdown();
    void announce(const QString& path);

    Workspace& workspace_;
    NoticeBar& notices_;
    std::list<Background> writers_;
    QAction* letter_ = nullptr;
};

} // namespace stepscope::ui
