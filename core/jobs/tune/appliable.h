#pragma once

#include "core/run/change_text.h"
#include "core/run/run.h"

namespace stepscope {

/// How far a change moves what a run learns, from least to most.
enum class Learning { Identical, Rounding, Precision, Draws, Differs };

template <>
inline constexpr std::array<EnumName, 5> enumNames<Learning>{{
    {"identical", "Learning is identical"},
    {"rounding", "Learning differs only by rounding"},
    {"precision", "Learning differs only as the lower precision does"},
    {"draws", "Learning has other random draws, and is otherwise alike"},
    {"differs", "Learning differs"},
}};

/// The texts as the recorder takes them. Throws UsageError for a change that cannot be made from outside.
std::vector<std::string> appliedChanges(const std::vector<std::string>& texts);

/// Why some of the changes did not show in the run. Empty where all did.
std::string describeUnapplied(const std::vector<std::string>& changes, const Run& run);

/// The loosest class that the changes are known to cause, where the script has no surprises.
Learning expectedLearning(const std::vector<std::string>& changes);

/// What makes the changes for good, in this framework's words.
std::vector<std::string> linesToPaste(const std::vector<std::string>& changes, const Run& run);

} // namespace stepscope
