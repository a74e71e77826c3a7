#include "ui/widgets/rich_text.h"

#include "ui/widgets/controls.h"

#include <QtMath>

namespace stepscope::ui {

RichText::RichText(const QString& name) {
    nameWidget(this, name);
    setFrameShape(QFrame::NoFrame);
    setOpenLinks(false);
    setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    document()->setDocumentMargin(0);
    setFixedHeight(0);
}

void RichText::setContent(const QString& richText) {
    if (richText != content_) {
        content_ = richText;
        setHtml(richText);
        fitHeight();
    }
}

void RichText::resizeEvent(QResizeEvent* event) {
    QTextBrowser::resizeEvent(event);
    fitHeight();
}

void RichText::fitHeight() {
    setFixedHeight(qCeil(document()->size().height()) + 1);
}

} // namespace stepscope::ui
