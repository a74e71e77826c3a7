#pragma once

#include "core/run/setting.h"

#include <vector>

namespace stepscope {

/// KEY=VALUE, as the command line takes a change. The readers throw UsageError.
struct ChangeText {
    std::string key;
    std::string value;

    [[nodiscard]] bool isOn() const;
    [[nodiscard]] std::int64_t count(std::int64_t least) const;
    /// The share of some time that remains.
    [[nodiscard]] double share() const;
    void requireOneOf(const std::vector<std::string>& choices) const;
};

/// Throws UsageError for a text of another form, and for a key that comes twice.
std::vector<ChangeText> parseChanges(const std::vector<std::string>& texts);
std::vector<std::string> textsOf(const std::vector<Change>& changes);

} // namespace stepscope
