#pragma once

#include <QString>

#include <filesystem>
#include <string_view>

namespace stepscope::ui {

inline QString qt(std::string_view text) {
    return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// Text that stays text inside rich text.
inline QString html(std::string_view text) {
    return qt(text).toHtmlEscaped();
}

/// Qt guesses whether a tooltip is rich text; this leaves it no choice, and makes it wrap.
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
