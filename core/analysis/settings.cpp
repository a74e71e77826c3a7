#include "core/analysis/settings.h"

#include "core/base/text.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace stepscope {
namespace {

Match matchOf(std::string_view key) {
    const auto known = fromKey<SettingKey>(key);
    return known ? infoOf(*known).match : Match::Exact;
}

std::string_view kindOf(std::string_view device) {
    return device.substr(0, device.find(':'));
}

bool sameWord(const std::string& one, const std::string& other) {
    const auto letters = [](std::string text) {
        std::erase(text, '_');
        return lowercase(text);
    };
    return contains(letters(one), letters(other)) || contains(letters(other), letters(one));
}

std::optional<Value> observedValue(const Run& run, std::string_view key) {
    const auto found = run.settings.find(key);
    return found != run.settings.end() ? found->second.observed : std::nullopt;
}

bool sameValue(const Value& one, const Value& other, double tolerance) {
    const auto first = toNumber(one);
    const auto later = toNumber(other);
    return first && later ? std::abs(*first - *later) <= tolerance * std::max(*first, *later) : one == other;
}

} // namespace

std::vector<std::string> orderedSettingKeys(const std::vector<const Run*>& runs) {
    std::set<std::string> present;
    for (const Run* run : runs) {
        for (const auto& [key, setting] : run->settings) {
            present.insert(key);
        }
    }
    std::vector<std::string> keys(present.begin(), present.end());
    std::ranges::stable_sort(keys, {}, [](const std::string& key) {
        return std::ranges::find(enumNames<SettingKey>, key, &EnumName::key);
    });
    return keys;
}

std::string settingLabel(std::string_view key) {
    if (const auto known = fromKey<SettingKey>(key)) {
        return std::string(labelOf(*known));
    }
    std::string label(key);
    std::ranges::replace(label, '_', ' ');
    return capitalised(label);
}

std::string settingNoun(std::string_view key) {
    const std::string label = settingLabel(key);
    const bool isName = label.size() > 1 && label.substr(1) != lowercase(label.substr(1));
    return isName ? label : lowercase(label);
}

std::string observedText(const Run& run, std::string_view key) {
    const auto value = observedValue(run, key);
    return value ? toText(*value) : "";
}

bool isMismatch(std::string_view key, const Setting& setting) {
    if (!setting.requested || !setting.observed) {
        return false;
    }
    const std::string asked = toText(*setting.requested);
    const std::string seen = toText(*setting.observed);
    // A word such as "auto" or "max" leaves the value to the program.
    if (asked == "auto" || std::holds_alternative<std::string>(*setting.requested) !=
                               std::holds_alternative<std::string>(*setting.observed)) {
        return false;
    }
    switch (matchOf(key)) {
    case Match::Device:
        return contains(asked, ":") && contains(seen, ":") ? asked != seen : kindOf(asked) != kindOf(seen);
    case Match::Precision:
        return asked != seen && (asked != keyOf(Precision::Fp32) || seen != keyOf(Precision::Tf32));
    case Match::Word: return !sameWord(asked, seen);
    case Match::UpperLimit:
        return toNumber(*setting.observed) > 1.02 * toNumber(*setting.requested).value_or(0);
    case Match::Always: return false;
    default: return !sameValue(*setting.requested, *setting.observed, 0);
    }
}

bool observedDiffer(std::string_view key, const Run& first, const Run& other) {
    const auto before = observedValue(first, key);
    const auto after = observedValue(other, key);
    if (!before || !after) {
        return false;
    }
    if (matchOf(key) == Match::Device) {
        const Device* firstDevice = first.mainDevice();
        const Device* otherDevice = other.mainDevice();
        const bool named = firstDevice != nullptr && otherDevice != nullptr && !firstDevice->name.empty() &&
                           !otherDevice->name.empty();
        return first.deviceType() != other.deviceType() || (named && firstDevice->name != otherDevice->name);
    }
    // A mean over shuffled batches moves a little from run to run.
    return !sameValue(*before, *after, matchOf(key) == Match::UpperLimit ? 0.05 : 0);
}

} // namespace stepscope
