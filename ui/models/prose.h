#pragma once

#include "core/report/document.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

namespace stepscope::ui {

/// Lays out a document's text as Qt's rich text.
///
/// Links are "evidence:RUN/FINDING" and "fix:RUN/FINDING", by index.
class Prose {
public:
    enum class Medium { Window, Paper };

    explicit Prose(Medium medium)
        : theme_(medium == Medium::Paper ? Theme::light() : Theme::current()), medium_(medium) {}

    /// Charts are left out.
    [[nodiscard]] QString layOut(const Document& document, const RunSet& set) const;
    [[nodiscard]] QString layOut(const Block& block, const RunSet& set) const;

    [[nodiscard]] QString phrases(const std::vector<Phrase>& phrases) const;
    [[nodiscard]] QString muted(const QString& richText) const;
    [[nodiscard]] QString link(const QString& target, const QString& text) const;
    /// Escapes `text`, and sets what it has in backticks as code.
    [[nodiscard]] QString sentence(std::string_view text) const;
    [[nodiscard]] static QString paragraph(const QString& richText, int spaceAbove = 3, int pixels = 0);

private:
    [[nodiscard]] QString badge(Severity severity) const;
    [[nodiscard]] QString table(const TextTable& table) const;
    [[nodiscard]] QString finding(const FindingEntry& entry, const RunSet& set) const;
    [[nodiscard]] QString findingLinks(const RunSet& set, std::size_t run, std::size_t index) const;

    const Theme& theme_;
    Medium medium_;
};

} // namespace stepscope::ui
