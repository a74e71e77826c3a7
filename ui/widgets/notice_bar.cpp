#include "ui/widgets/notice_bar.h"

#include "ui/models/text.h"

#include <QStyle>
#include <QTimer>

namespace stepscope::ui {
namespace {

void setRole(QWidget* widget, const char* role) {
    widget->setProperty("role", role);
    widget->style()->polish(widget);
}

} // namespace

NoticeBar::NoticeBar(const QString& name, bool dismissible)
    : action_(makeButton({}, [this] {
          hide();
          std::exchange(onAction_, [] {})();
      })) {
    nameWidget(this, name);
    setProperty("role", "notice");
    text_->setObjectName(name + " text");
    QBoxLayout* row = rowOf({text_, action_});
    if (dismissible) {
        row->addWidget(makeButton("Dismiss", [this] { hide(); }));
    }
    row->setStretch(0, 1);
    row->setContentsMargins(14, 5, 12, 5);
    setLayout(row);
    hide();
}

void NoticeBar::tell(const QString& text, const QString& action, Handler onAction) {
    if (text.isEmpty()) {
        return;
    }
    constexpr qsizetype maxLength = 700;
    text_->setText(shortened(text, maxLength));
    setRole(text_, "");
    nameWidget(action_, action);
    action_->setText(action);
    action_->setVisible(!action.isEmpty());
    onAction_ = std::move(onAction);
    show();
}

void NoticeBar::warn(const QString& text) {
    if (!text.isEmpty()) {
        tell(text);
        setRole(text_, "error");
    }
}

ActivityBar::ActivityBar() {
    nameWidget(this, "Background work");
    nameWidget(bar_, "Share done");
    setProperty("role", "notice");
    bar_->setTextVisible(false);
    setLayout(rowOf({title_, bar_,
                     makeButton("Cancel",
                                [this] {
                                    if (const auto task = task_.lock()) {
                                        task->cancel();
                                    }
                                    refresh();
                                })},
                    12));
    layout()->setContentsMargins(14, 5, 12, 5);
    hide();
    auto* timer = new QTimer(this);
    connect(timer, &QTimer::timeout, this, &ActivityBar::refresh);
    timer->start(150);
}

void ActivityBar::refresh() {
    constexpr qint64 noticeableMilliseconds = 400;
    const auto found = std::ranges::find_if(activeTasks(), [](const auto& task) {
        return !task->title.isEmpty() && task->age.elapsed() > noticeableMilliseconds;
    });
    setVisible(found != activeTasks().end());
    if (found != activeTasks().end()) {
        task_ = *found;
        const double share = (*found)->share;
        title_->setText(shortened((*found)->title, 70));
        bar_->setMaximum(share < 0 ? 0 : 100);
        bar_->setValue(qRound(100 * share));
    }
}

} // namespace stepscope::ui
