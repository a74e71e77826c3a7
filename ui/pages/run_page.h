#pragma once

#include "ui/models/workspace.h"
#include "ui/widgets/controls.h"

#include <QStackedLayout>

namespace stepscope::ui {

/// A page about the ticked runs. It does no work while it is hidden.
class RunPage : public QWidget {
public:
    explicit RunPage(Workspace& workspace);

protected:
    [[nodiscard]] Workspace& workspace() const { return workspace_; }
    [[nodiscard]] const RunSet& set() const { return *shown_; }

    void setContent(QWidget* content);
    /// In place of the content, until the next refresh.
    void showMessage(const QString& message);
    /// Hides the choice where there is only one run.
    void offerRunsIn(QComboBox* choice) const;
    /// Also called when no run is ticked, so that the page can release the previous ones.
    virtual void refresh() = 0;
    void catchUp();

    void showEvent(QShowEvent* event) override;

private:
    Workspace& workspace_;
    std::shared_ptr<const RunSet> shown_ = std::make_shared<RunSet>();
    QStackedLayout* layers_ = new QStackedLayout(this);
    QLabel* message_ = makeParagraph();
    bool stale_ = true;
};

} // namespace stepscope::ui
