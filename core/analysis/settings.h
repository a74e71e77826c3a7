#pragma once

#include "core/run/run.h"

// These take any stored key, also one that this version does not know.
namespace stepscope {

/// The keys that any of the runs has, the most telling first.
std::vector<std::string> orderedSettingKeys(const std::vector<const Run*>& runs);

/// "Batch size" for batch_size.
std::string settingLabel(std::string_view key);

/// The same for the middle of a sentence: "batch size".
std::string settingNoun(std::string_view key);

/// Empty where it was not observed.
std::string observedText(const Run& run, std::string_view key);

/// Whether what ran is not what was asked for.
bool isMismatch(std::string_view key, const Setting& setting);

/// Whether both runs observed the setting, and differently.
bool observedDiffer(std::string_view key, const Run& first, const Run& other);

} // namespace stepscope
