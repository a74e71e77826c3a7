#pragma once

#include "core/analysis/analysis.h"

// The same module or line in several runs.
namespace stepscope {

template <typename Row>
struct CodeMatch {
    std::vector<const Row*> rows; ///< One a run; null where that run lacks it.

    /// The last run's that has it, since that is the code as it is now.
    [[nodiscard]] const Row& latest() const {
        return **std::find_if(rows.rbegin(), rows.rend(), [](const Row* row) { return row != nullptr; });
    }
};

/// By path, with the longest own time in any run first.
std::vector<CodeMatch<ModuleTime>> matchModules(const std::vector<const Analysis*>& runs);

/// By function and text where every run has the source, since an edit moves the lines below it. The longest
/// in any run comes first.
std::vector<CodeMatch<LineTime>> matchLines(const std::vector<const Analysis*>& runs);

/// Without its indentation. Empty where it was not stored.
std::string sourceOf(const Run& run, const SourceLine& line);

struct CodeChange {
    CodePlace place;
    double before = 0; ///< Seconds a step; 0 where that run lacks it.
    double after = 0;
};

struct CodeChanges {
    std::vector<CodeChange> modules; ///< By their own time.
    std::vector<CodeChange> lines;
};

/// Those that moved by a twentieth of the longer step more than the rest of the code did, the largest first.
CodeChanges changedCode(const Analysis& baseline, const Analysis& run);

} // namespace stepscope
