#include "core/analysis/speed/device_table.h"

#include "core/base/error.h"
#include "core/base/resources.h"
#include "core/base/small_json.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/spec/finetune_spec.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace stepscope {
namespace {

constexpr double bytesInGib = 1024.0 * 1024 * 1024;
/// The driver keeps the rest.
constexpr double usableShareOfNominal = 0.98;

/// "NVIDIA A100-SXM4-40GB" gives nvidia, a100, sxm4 and 40gb.
std::set<std::string> deviceWords(const std::string& name) {
    std::string text = lowercase(name);
    std::ranges::replace_if(
        text, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
    if (const std::size_t unit = text.find(" gb"); unit != std::string::npos) {
        text.erase(unit, 1);
    }
    for (const std::string_view brand : {"rtx", "tpu"}) {
        if (const std::size_t start = text.find(brand); start != std::string::npos) {
            text.insert(start + brand.size(), " ");
        }
    }
    std::set<std::string> words;
    for (const std::string_view word : splitAt(text, ' ')) {
        words.emplace(word);
    }
    words.erase("");
    return words;
}

/// A virtual GPU's name ends in its share of the memory and its series, as in "A10-4Q" and "A100D-40C".
bool namesVirtualShare(std::string_view word) {
    const std::size_t digits = word.find_first_not_of("0123456789");
    return digits > 0 && digits <= 3 && digits + 1 == word.size() && contains("abcq", word.substr(digits));
}

/// How many words match; 0 also where the name has a word that makes it another product.
std::size_t matchStrength(const std::set<std::string>& words, const std::string& pattern) {
    const std::set<std::string> wanted = deviceWords(pattern);
    for (const char* variant : {"mig", "nvl", "laptop", "mobile", "ti", "super", "d", "q"}) {
        if (words.contains(variant) && !wanted.contains(variant)) {
            return 0;
        }
    }
    if (std::ranges::any_of(
            words, [&](const auto& word) { return namesVirtualShare(word) && !wanted.contains(word); })) {
        return 0;
    }
    return std::ranges::includes(words, wanted) ? wanted.size() : 0;
}

std::optional<double> positiveFigure(const SmallJson& value, double unit) {
    if (value.kind == SmallJson::Kind::Null) {
        return std::nullopt;
    }
    if (value.kind != SmallJson::Kind::Number || !(value.number > 0 && value.number < 1e9)) {
        throw Error(value.key + " must be a number above 0.");
    }
    return value.number * unit;
}

void requireKnownKeys(const SmallJson& object, const std::vector<std::string>& known) {
    for (const SmallJson& member : object.items) {
        if (std::ranges::find(known, member.key) == known.end()) {
            throw Error("'" + member.key + "' is not known here." + didYouMean(member.key, known));
        }
    }
}

DeviceRates readDeviceEntry(const SmallJson& entry) {
    requireKnownKeys(entry, {"name", "match", "kind", "cores", "memory_gib", "bandwidth_gb_s", "tflops",
                             "unconfirmed", "source"});
    requireKnownKeys(entry["tflops"], finetuneOption("--precision").choices);
    DeviceRates device{.name = entry["name"].text,
                       .patterns = {entry["name"].text},
                       .kind = lowercase(entry["kind"].text) == "tpu" ? DeviceKind::Xla : DeviceKind::Cuda,
                       .cores = std::max(1, static_cast<int>(positiveFigure(entry["cores"], 1).value_or(1))),
                       .memoryBytes = positiveFigure(entry["memory_gib"], bytesInGib),
                       .bytesPerSecond = positiveFigure(entry["bandwidth_gb_s"], 1e9),
                       .source = entry["source"].text.empty() ? "Your own table" : entry["source"].text};
    for (const SmallJson& pattern : entry["match"].items) {
        device.patterns.push_back(pattern.text);
    }
    for (const SmallJson& rate : entry["tflops"].items) {
        if (const auto flops = positiveFigure(rate, 1e12)) {
            device.flops[rate.key] = *flops;
        }
    }
    for (const SmallJson& figure : entry["unconfirmed"].items) {
        device.unconfirmed.insert(figure.text);
    }
    if (device.name.empty() || device.flops.empty()) {
        throw Error(R"(it needs a "name" and "tflops", such as {"fp32": 19.5}.)");
    }
    return device;
}

void readDeviceList(std::string_view json, const std::string& source, std::vector<DeviceRates>& devices) {
    const SmallJson list = SmallJson::parse(json, source);
    if (list.kind != SmallJson::Kind::Array) {
        throw Error(source + ": it must hold a JSON array of devices.");
    }
    for (std::size_t index = 0; index < list.items.size(); ++index) {
        try {
            devices.push_back(readDeviceEntry(list.items[index]));
        } catch (const Error& error) {
            throw Error(source + ", device " + std::to_string(index + 1) + ": " + error.what());
        }
    }
}

std::string environmentText(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

} // namespace

std::filesystem::path userDeviceFile() {
    if (std::string chosen = environmentText("STEPSCOPE_DEVICES"); !chosen.empty()) {
        return chosen;
    }
    const std::string folder = environmentText("XDG_CONFIG_HOME");
    return (folder.empty() ? environmentText("HOME") + "/.config" : folder) + "/stepscope/devices.json";
}

std::vector<DeviceRates> deviceTable() {
    std::vector<DeviceRates> devices;
    std::error_code ignored;
    if (const auto file = userDeviceFile();
        std::filesystem::exists(file, ignored) || !environmentText("STEPSCOPE_DEVICES").empty()) {
        readDeviceList(readSmallFile(file), file, devices);
    }
    readDeviceList(resources().at("devices.json"), "The built-in device table", devices);
    return devices;
}

std::optional<DeviceRates> findDevice(const std::string& name) {
    const std::set<std::string> words = deviceWords(name);
    std::optional<DeviceRates> best;
    std::size_t bestStrength = 0;
    for (const DeviceRates& device : deviceTable()) {
        for (const std::string& pattern : device.patterns) {
            if (const std::size_t strength = matchStrength(words, pattern); strength > bestStrength) {
                bestStrength = strength;
                best = device;
            }
        }
    }
    // Some cards come in several sizes, which their names give.
    for (const std::string& word : words) {
        const double size = word.ends_with("gb") ? std::strtod(word.c_str(), nullptr) : 0;
        if (best && size > 0 && !deviceWords(best->name).contains(word)) {
            best->memoryBytes = usableShareOfNominal * size * bytesInGib;
        }
    }
    return best;
}

} // namespace stepscope
