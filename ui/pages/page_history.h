#pragma once

#include <QAction>
#include <QPointer>
#include <QTabBar>

namespace stepscope::ui {

/// Back, for the window's pages. Each page keeps its own scroll and zoom, so only the focus is stored.
class PageHistory {
public:
    explicit PageHistory(QTabBar& tabs);

    [[nodiscard]] QAction& back() { return back_; }
    void clear();

private:
    struct Visit {
        int page = 0;
        QPointer<QWidget> focus;
    };

    void goBack();
    void refreshAction();

    QTabBar& tabs_;
    QAction back_{QIcon(":/icons/back.svg"), "Back"};
    std::vector<Visit> visits_;
    int page_ = 0;
};

} // namespace stepscope::ui
