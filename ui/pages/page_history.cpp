#include "ui/pages/page_history.h"

#include <QApplication>

namespace stepscope::ui {

PageHistory::PageHistory(QTabBar& tabs) : tabs_(tabs) {
    back_.setShortcut(Qt::ALT | Qt::Key_Left);
    QObject::connect(&back_, &QAction::triggered, &back_, [this] { goBack(); });
    QObject::connect(&tabs, &QTabBar::currentChanged, &back_, [this](int page) {
        if (page != page_) {
            visits_.push_back({std::exchange(page_, page), QApplication::focusWidget()});
        }
        refreshAction();
    });
    refreshAction();
}

void PageHistory::clear() {
    visits_.clear();
    refreshAction();
}

void PageHistory::goBack() {
    const Visit visit = visits_.back();
    visits_.pop_back();
    page_ = visit.page;
    tabs_.setCurrentIndex(page_);
    if (visit.focus) {
        visit.focus->setFocus();
    }
}

void PageHistory::refreshAction() {
    back_.setEnabled(!visits_.empty());
    back_.setToolTip(visits_.empty() ? "Back"
                                     : "Back to " + tabs_.tabText(visits_.back().page) + " (Alt+Left)");
}

} // namespace stepscope::ui
