#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Presets are the config.json files under resources/presets. They need no download.
namespace stepscope {

/// Every preset; `estimate` takes them all.
std::vector<std::string> presetNames();

/// Those that the worker can train.
std::vector<std::string> trainablePresetNames();

std::optional<std::string_view> presetConfig(std::string_view name);

} // namespace stepscope
