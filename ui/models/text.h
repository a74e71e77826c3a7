#pragma once

#include <QColor>
#include <QString>

#include <filesystem>
#include <string_view>

namespace stepscope::ui {

inline QString qt(std::string_view text) {
    return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// Escapes plain text for use in rich text.
inline QString html(std::string_view text) {
    return qt(text).toHtmlEscaped();
}

inline QString coloured(const QString& richText, const QColor& colour) {
    return "<span style='color:" + colour.name() + "'>" + richText + "</span>";
}

/// Qt guesses whether a tooltip is rich text, so plain text is escaped and marked as rich. It then wraps too.
inline QString plainTooltip(const QString& text) {
    return "<qt>" + text.toHtmlEscaped().replace('\n', "<br>") + "</qt>";
}

inline QString shortened(const QString& text, qsizetype limit) {
    return text.size() <= limit ? text : text.left(limit / 2) + "…" + text.right(limit / 2 - 1);
}

inline std::filesystem::path toPath(const QString& text) {
    return text.toStdString();
}

} // namespace stepscope::ui
