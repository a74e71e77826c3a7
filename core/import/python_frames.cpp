#include "core/import/python_frames.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"

#include <set>
#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t maxFrameCalls = 2'000'000;
constexpr std::size_t maxFrameNames = 100'000;
constexpr std::size_t maxFrameText = 1000;

/// From "models/net.py(12): forward".
SourceLine lineOfFrame(std::string_view name) {
    const std::size_t close = name.rfind("): ");
    const std::size_t open = name.rfind('(', close);
    if (close == std::string_view::npos || open == std::string_view::npos) {
        return {};
    }
    const std::int64_t line = parseInteger(name.substr(open + 1, close - open - 1)).value_or(0);
    return {std::string(name.substr(0, open)), static_cast<int>(std::clamp<std::int64_t>(line, 0, 1 << 30)),
            std::string(name.substr(close + 3))};
}

/// From "Linear_3", or from "Linear at layers.3.query", whose first index is that of a repeated block.
ModuleInfo moduleOfFrame(std::string_view name, const std::string& caller) {
    constexpr std::string_view separator = " at ";
    const std::size_t end = name.find(separator);
    if (end == std::string_view::npos) {
        const std::string className(name.substr(0, name.rfind('_')));
        return {caller.empty() ? className : shortened(caller + "." + className, maxFrameText), className,
                caller};
    }
    std::vector<std::string> parts;
    bool isFolded = false;
    for (const std::string_view part : splitAt(name.substr(end + separator.size()), '.')) {
        parts.emplace_back(parseInteger(part) && !std::exchange(isFolded, true) ? "*" : part);
    }
    return {joined(parts, "."), std::string(name.substr(0, end)), caller};
}

} // namespace

void PythonFrames::add(std::string_view escapedName, std::string_view thread, Span span) {
    if (escapedName.starts_with('<') || escapedName.starts_with("torch/") ||
        contains(escapedName, "/torch/") || calls_ >= maxFrameCalls || names_.size() >= maxFrameNames) {
        return;
    }
    thread = thread.substr(0, maxFrameText);
    const auto known = threads_.find(thread);
    std::vector<Call>& calls = known != threads_.end() ? known->second : threads_[std::string(thread)];
    calls.push_back({span, names_.intern(escapedName.substr(0, maxFrameText))});
    ++calls_;
}

CodeTrack PythonFrames::track() && {
    const auto isModule = names_.map([](std::string_view name) { return name.starts_with(modulePrefix); });
    const auto training = std::ranges::max_element(threads_, {}, [&](const auto& thread) {
        return std::pair(
            std::ranges::count_if(thread.second, [&](const Call& call) { return isModule[call.name]; }),
            thread.second.size());
    });
    if (training == threads_.end()) {
        return {};
    }
    std::vector<Call>& calls = training->second;
    std::ranges::stable_sort(calls, {},
                             [](const Call& call) { return std::pair(call.span.start, -call.span.end); });

    CodeTrack track{.places = {{}}};
    std::map<std::pair<std::size_t, std::uint32_t>, std::size_t> placeOfCall; // By the caller's place.
    std::map<CodePlace, std::size_t> placeIndexes{{{}, 0}};
    std::map<std::string, std::set<std::uint32_t>> instances;
    const auto enter = [&](CodePlace place, std::uint32_t name) {
        const std::string text = unescaped(names_[name]);
        place.inPytorch = isModule[name];
        if (isModule[name]) {
            ModuleInfo module =
                moduleOfFrame(std::string_view(text).substr(modulePrefix.size()), place.module);
            place.module = module.path;
            if (instances[place.module].empty()) {
                track.modules.push_back(std::move(module));
            }
            instances[place.module].insert(name);
        } else {
            place.line = lineOfFrame(text);
        }
        const auto [entry, isNew] = placeIndexes.try_emplace(place, track.places.size());
        if (isNew) {
            track.places.push_back(std::move(place));
        }
        return entry->second;
    };
    std::vector<std::pair<Nanos, std::size_t>> open{{timeLimit + durationLimit, 0}};
    const auto closeUpTo = [&](Nanos time) {
        while (open.size() > 1 && open.back().first <= time) {
            const Nanos end = open.back().first;
            open.pop_back();
            track.moments.push_back({end, open.back().second});
        }
    };
    for (const Call& call : calls) {
        closeUpTo(call.span.start);
        const auto [entry, isNew] =
            placeOfCall.try_emplace({open.back().second, call.name}, open.back().second);
        if (isNew && track.places.size() < maxFrameNames) {
            entry->second = enter(track.places[open.back().second], call.name);
        }
        track.moments.push_back({call.span.start, entry->second, isModule[call.name]});
        open.emplace_back(std::min(call.span.end, open.back().first), entry->second);
    }
    closeUpTo(timeLimit + durationLimit);
    for (ModuleInfo& module : track.modules) {
        module.instances = std::ssize(instances[module.path]);
    }
    return track;
}

} // namespace stepscope
