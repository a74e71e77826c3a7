#pragma once

#include <QTextBrowser>

namespace stepscope::ui {

/// Selectable rich text that is as tall as its content. It follows no link by itself.
class RichText : public QTextBrowser {
public:
    explicit RichText(const QString& name);

    /// Does nothing where the text is the same, so that a live update keeps the reader's selection.
    void setContent(const QString& richText);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void fitHeight();

    QString content_;
};

} // namespace stepscope::ui
