#include "core/analysis/settings.h"

#include "core/base/text.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace stepscope {
namespace {

constexpr std::array<EnumName, 27> knownSettings{{
    {"device", "Device"},
    {"precision", "Precision"},
    {"batch_size", "Batch size"},
    {"grad_accum", "Gradient accumulation"},
    {"padded_length", "Padded length"},
    {"world_size", "World size"},
    {"devices_used", "Devices a rank"},
    {"model", "Model"},
    {"parameters", "Parameters"},
    {"trainable_parameters", "Trainable parameters"},
    {"grad_checkpointing", "Gradient checkpointing"},
    {"compiled", "Compiled"},
    {"attention", "Attention"},
    {"engine", "Engine"},
    {"optimizer", "Optimizer"},
    {"fused_optimizer", "Fused optimizer"},
    {"grad_clipping", "Gradient clipping"},
    {"loader_workers", "Loader workers"},
    {"background_loading", "Background loading"},
    {"pin_memory", "Pinned memory"},
    {"persistent_workers", "Persistent workers"},
    {"threads", "Threads"},
    {"data_parallel", "DataParallel"},
    {"anomaly_detection", "Anomaly detection"},
    {"launch_blocking", "Blocking launches"},
    {"cudnn_benchmark", "cuDNN benchmark"},
    {"padding", "Padding"},
}};

std::string_view kindOf(std::string_view device) {
    return device.substr(0, device.find(':'));
}

/// Trainer's "adamw_torch" is the class AdamW.
bool sameWord(const std::string& one, const std::string& other) {
    const auto letters = [](std::string text) {
        std::erase(text, '_');
        return lowercase(text);
    };
    return contains(letters(one), letters(other)) || contains(letters(other), letters(one));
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
        return std::ranges::find(knownSettings, key, &EnumName::key);
    });
    return keys;
}

std::string settingLabel(std::string_view key) {
    const auto* known = std::ranges::find(knownSettings, key, &EnumName::key);
    std::string label(known != knownSettings.end() ? known->label : key);
    std::ranges::replace(label, '_', ' ');
    return known != knownSettings.end() ? label : capitalised(label);
}

std::string settingNoun(std::string_view key) {
    const std::string label = settingLabel(key);
    return key == "data_parallel" || key == "cudnn_benchmark" ? label : lowercase(label);
}

bool isMismatch(std::string_view key, const Setting& setting) {
    if (!setting.requested || !setting.observed || key == "model") {
        return false;
    }
    const std::string asked = toText(*setting.requested);
    const std::string seen = toText(*setting.observed);
    // A word such as "auto" or "max" leaves the value to the program.
    if (asked == "auto" || std::holds_alternative<std::string>(*setting.requested) !=
                               std::holds_alternative<std::string>(*setting.observed)) {
        return false;
    }
    if (key == "device") {
        return contains(asked, ":") && contains(seen, ":") ? asked != seen : kindOf(asked) != kindOf(seen);
    }
    if (key == "precision" && asked == "fp32" && seen == "tf32") {
        return false;
    }
    if (key == "optimizer" || key == "attention") {
        return !sameWord(asked, seen);
    }
    // A length is a limit, which batches padded to their longest row stay under.
    if (key == "padded_length") {
        return toNumber(*setting.observed) > 1.02 * toNumber(*setting.requested).value_or(0);
    }
    return !sameValue(*setting.requested, *setting.observed, 0);
}

bool observedDiffer(std::string_view key, const Run& first, const Run& other) {
    const auto one = first.settings.find(key);
    const auto two = other.settings.find(key);
    if (one == first.settings.end() || two == other.settings.end()) {
        return false;
    }
    const std::optional<Value>& before = one->second.observed;
    const std::optional<Value>& after = two->second.observed;
    if (!before || !after) {
        return false;
    }
    if (key == "device") {
        const Device* firstDevice = first.mainDevice();
        const Device* otherDevice = other.mainDevice();
        const bool named = firstDevice != nullptr && otherDevice != nullptr && !firstDevice->name.empty() &&
                           !otherDevice->name.empty();
        return first.deviceKind() != other.deviceKind() || (named && firstDevice->name != otherDevice->name);
    }
    // A mean over shuffled batches moves a little from run to run.
    return !sameValue(*before, *after, key == "padded_length" ? 0.05 : 0);
}

} // namespace stepscope
