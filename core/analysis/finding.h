#pragma once

#include "core/analysis/replay/scenario.h"
#include "core/analysis/summary.h"
#include "core/run/fix.h"

namespace stepscope {

enum class Severity { Critical, Warning, Hint };

template <>
inline constexpr std::array<EnumName, 3> enumNames<Severity>{{
    {"critical", "Critical"},
    {"warning", "Warning"},
    {"hint", "Hint"},
}};

/// Where a finding's evidence is to be seen.
struct Focus {
    enum class View { Utilisation, Steps, Kernels, Model, Memory, Settings };

    View view = View::Steps;
    std::optional<Span> time; ///< A telling stretch, on the run's clock.
    std::string setting;      ///< For the Settings view.
};

struct Finding {
    std::string id;
    Severity severity = Severity::Hint;
    std::string summary; ///< One sentence.
    std::string evidence;
    Fix fix;
    std::string caution;              ///< What to watch after the fix.
    Edit edit;                        ///< The fix, as the replay makes it. Null where it promises no gain.
    Range savingPerStep;              ///< From replaying the step with that edit.
    std::optional<Range> savingHours; ///< Over the whole planned run.
    std::string explainedBy;          ///< The id of the cause that made this symptom a hint.
    std::vector<int> ranks;           ///< Those that have the cause; empty where all do.
    std::vector<CodePlace>
        where; ///< The most costly first; empty where no code is to blame, or none is known.
    Focus focus;
    std::string fixText; ///< The fix, in the words of the run's framework.
};

/// A rule that could not judge, because its signal was not measured.
struct Abstention {
    std::string id;
    std::string reason;
    std::string remedy; ///< What to record.

    [[nodiscard]] std::string text() const { return reason + " " + remedy; }
};

/// A sentence with a small first letter, unless it opens with an acronym.
std::string asClause(std::string sentence);

/// Its places in the code, as one text.
std::string describeWhere(const Finding& finding);

/// "35.0 ms to 50.0 ms a step (2.1 h to 3.0 h of the run)"; empty where nothing is saved.
std::string describeSaving(const Finding& finding);

} // namespace stepscope
