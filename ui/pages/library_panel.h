#pragma once

#include "ui/models/library_model.h"
#include "ui/widgets/controls.h"

#include <QListView>

namespace stepscope::ui {

/// The list of runs at the window's side. Its actions apply to the current row.
class LibraryPanel : public QFrame {
public:
    explicit LibraryPanel(Workspace& workspace);

    std::function<void(const LibraryEntry&)> onRerun;
    std::function<void(const QString& name)> onDeleted;

    [[nodiscard]] LibraryModel& model() { return model_; }
    [[nodiscard]] QList<QAction*> runActions() const { return list_->actions(); }
    void undoDelete();
    void focusSearch();

private:
    void addRunActions();
    void editLabels(const LibraryEntry& entry);
    void refreshState();

    Workspace& workspace_;
    LibraryModel model_;
    QListView* list_ = new QListView;
    QLineEdit* search_ = makeField("Search runs", "Search");
    QLabel* hint_ = makeParagraph();
    QAction* undo_ = nullptr;
    std::vector<std::pair<QAction*, bool (*)(const LibraryEntry&)>> conditions_;
    std::string current_;
};

} // namespace stepscope::ui
