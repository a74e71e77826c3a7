#pragma once

#include "ui/models/background.h"
#include "ui/widgets/controls.h"

#include <QProgressBar>

namespace stepscope::ui {

/// A message across the window, with at most one action button. It is not modal.
class NoticeBar : public QFrame {
public:
    NoticeBar(const QString& name, bool dismissible);

    /// An empty text does nothing.
    void tell(const QString& text, const QString& action = {}, Handler onAction = {});
    void warn(const QString& text);

private:
    QLabel* text_ = makeParagraph({}, "");
    QPushButton* action_;
    Handler onAction_;
};

/// Shows background work that has lasted long enough to notice, with Cancel.
class ActivityBar : public QFrame {
public:
    ActivityBar();

private:
    void refresh();

    QLabel* title_ = makeLabel();
    QProgressBar* bar_ = new QProgressBar;
    std::weak_ptr<Task> task_;
};

} // namespace stepscope::ui
