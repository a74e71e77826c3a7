#pragma once

#include "ui/models/run_set.h"
#include "ui/models/theme.h"

namespace stepscope::ui {

/// Verdicts, findings and arithmetic as rich text, worded once for the window and the report.
///
/// Links are "evidence:RUN/FINDING" and "fix:RUN/FINDING", by index.
class Prose {
public:
    enum class Medium { Window, Paper };

    Prose(const Theme& theme, Medium medium) : theme_(theme), medium_(medium) {}

    /// The answer: how each run compares with the baseline, or the verdict on a single run. The parts are
    /// paragraphs that a page break may separate.
    [[nodiscard]] QStringList verdict(const RunSet& set) const;
    /// A line for each of the findings that matter most.
    [[nodiscard]] QStringList leadingFindings(const RunSet& set, std::size_t limit) const;
    [[nodiscard]] QStringList findings(const RunSet& set, std::size_t run) const;
    /// What the run could not show: its notes, and the rules that abstained.
    [[nodiscard]] QStringList caveats(const Analysis& analysis) const;
    [[nodiscard]] QStringList expectedSpeed(const ExpectedSpeed& speed) const;

    [[nodiscard]] QString runName(const ShownRun& run) const;
    [[nodiscard]] QString table(const TextTable& table) const;
    [[nodiscard]] QString muted(const QString& richText) const;
    [[nodiscard]] QString link(const QString& target, const QString& text) const;
    /// Escapes `text`, and sets what it has in backticks as code.
    [[nodiscard]] QString sentence(std::string_view text) const;
    [[nodiscard]] static QString paragraph(const QString& richText, int spaceAbove = 3, int pixels = 0);

private:
    [[nodiscard]] QString badge(Severity severity) const;
    [[nodiscard]] QString comparisonVerdict(const RunSet& set, std::size_t run) const;
    [[nodiscard]] QString findingLinks(const RunSet& set, std::size_t run, std::size_t finding) const;

    const Theme& theme_;
    Medium medium_;
};

} // namespace stepscope::ui
