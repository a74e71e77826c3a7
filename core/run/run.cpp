#include "core/run/run.h"

#include <algorithm>

namespace stepscope {
namespace {

const Value* observedValue(const Run& run, std::string_view key) {
    const auto found = run.settings.find(key);
    return found != run.settings.end() && found->second.observed ? &*found->second.observed : nullptr;
}

} // namespace

void Setting::overrideWith(const Setting& later) {
    if (!later.source.empty() && (later.requested || !requested)) {
        source = later.source;
    }
    requested = later.requested ? later.requested : requested;
    observed = later.observed ? later.observed : observed;
}

bool SourceSample::uploads() const {
    return callee == "torch.Tensor.to" || callee == "torch.Tensor.cuda";
}

bool SourceSample::waitsForDevice() const {
    return (callee.starts_with("torch.Tensor.") && !uploads()) || callee.ends_with(".synchronize");
}

std::optional<double> Run::observedNumber(std::string_view key) const {
    const Value* value = observedValue(*this, key);
    return value != nullptr ? toNumber(*value) : std::nullopt;
}

std::string Run::observedText(std::string_view key) const {
    const Value* value = observedValue(*this, key);
    return value != nullptr ? toText(*value) : "";
}

bool Run::observedOn(std::string_view key) const {
    const Value* value = observedValue(*this, key);
    return value != nullptr && *value == Value(true);
}

std::optional<double> Run::factNumber(std::string_view key) const {
    const auto found = facts.find(key);
    return found != facts.end() ? toNumber(found->second) : std::nullopt;
}

std::string Run::factText(std::string_view key) const {
    const auto found = facts.find(key);
    return found != facts.end() ? toText(found->second) : "";
}

bool Run::factOn(std::string_view key) const {
    const auto found = facts.find(key);
    return found != facts.end() && found->second == Value(true);
}

std::string Run::deviceKind() const {
    const std::string device = observedText("device");
    if (!device.empty()) {
        return device.substr(0, device.find(':'));
    }
    const auto used = std::ranges::find_if(devices, &Device::used);
    return used != devices.end() ? used->kind : "";
}

const Device* Run::mainDevice() const {
    const std::string kind = deviceKind();
    const auto found = std::ranges::find_if(
        devices, [&](const Device& device) { return device.used && device.kind == kind; });
    return found != devices.end() ? &*found : nullptr;
}

void Run::addNote(std::string code, std::string text, std::int64_t count) {
    for (Note& note : notes) {
        if (note.code == code && note.text == text) {
            note.count += count;
            return;
        }
    }
    notes.push_back({std::move(code), std::move(text), count});
}

void Run::observeIfUnknown(const std::string& key, Value value) {
    if (observedValue(*this, key) == nullptr) {
        settings[key].observed = std::move(value);
    }
}

} // namespace stepscope
