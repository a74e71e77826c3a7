#include "core/spec/presets.h"

#include "core/base/resources.h"
#include "core/spec/architecture.h"

#include <algorithm>
#include <filesystem>

namespace stepscope {

std::vector<std::string> presetNames() {
    std::vector<std::string> names;
    for (const auto& [path, text] : resources()) {
        if (path.starts_with("presets/")) {
            names.push_back(std::filesystem::path(path).stem());
        }
    }
    std::ranges::sort(names);
    return names;
}

std::vector<std::string> trainablePresetNames() {
    std::vector<std::string> names = presetNames();
    std::erase_if(names, [](const std::string& name) {
        return !parseArchitecture(presetConfig(name).value_or(""), name).missingFromWorker.empty();
    });
    return names;
}

std::optional<std::string_view> presetConfig(std::string_view name) {
    const auto found = resources().find("presets/" + std::string(name) + ".json");
    return found == resources().end() ? std::nullopt : std::optional(found->second);
}

} // namespace stepscope
