#include "core/run/run.h"

#include <algorithm>

namespace stepscope {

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

const Setting& Run::setting(SettingKey key) const {
    static const Setting absent;
    const auto found = settings.find(keyOf(key));
    return found != settings.end() ? found->second : absent;
}

std::optional<double> Run::observedNumber(SettingKey key) const {
    const std::optional<Value>& value = setting(key).observed;
    return value ? toNumber(*value) : std::nullopt;
}

std::string Run::observedText(SettingKey key) const {
    const std::optional<Value>& value = setting(key).observed;
    return value ? toText(*value) : "";
}

bool Run::observedOn(SettingKey key) const {
    return setting(key).observed == Value(true);
}

std::optional<double> Run::factNumber(const FactName& name) const {
    const auto found = facts.find(name.text);
    return found != facts.end() ? toNumber(found->second) : std::nullopt;
}

std::string Run::factText(const FactName& name) const {
    const auto found = facts.find(name.text);
    return found != facts.end() ? toText(found->second) : "";
}

bool Run::factOn(const FactName& name) const {
    const auto found = facts.find(name.text);
    return found != facts.end() && found->second == Value(true);
}

std::optional<Precision> Run::precision() const {
    return fromKey<Precision>(observedText(SettingKey::Precision));
}

Framework Run::framework() const {
    return info.kind == RunKind::Finetune
               ? Framework::BuiltIn
               : fromKey<Framework>(factText(FactKey::Framework)).value_or(Framework::Loop);
}

DeviceKind Run::deviceKind() const {
    return fromKey<DeviceKind>(deviceType()).value_or(DeviceKind::Other);
}

std::string Run::deviceType() const {
    const std::string device = observedText(SettingKey::Device);
    if (!device.empty()) {
        return device.substr(0, device.find(':'));
    }
    const auto used = std::ranges::find_if(devices, &Device::used);
    return used != devices.end() ? used->kind : "";
}

const Device* Run::mainDevice() const {
    const std::string kind = deviceType();
    const auto found = std::ranges::find_if(
        devices, [&](const Device& device) { return device.used && device.kind == kind; });
    return found != devices.end() ? &*found : nullptr;
}

void Run::addNote(std::string noteCode, std::string text, std::int64_t count) {
    for (Note& note : notes) {
        if (note.code == noteCode && note.text == text) {
            note.count += count;
            return;
        }
    }
    notes.push_back({std::move(noteCode), std::move(text), count});
}

void Run::observeIfUnknown(SettingKey key, Value value) {
    if (!setting(key).observed) {
        settings[std::string(keyOf(key))].observed = std::move(value);
    }
}

} // namespace stepscope
