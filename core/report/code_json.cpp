#include "core/report/code_json.h"

namespace stepscope {
namespace {

Json lineJson(const SourceLine& line) {
    return {{"file", textOrNull(line.file)},
            {"line", line.file.empty() ? Json() : Json(line.line)},
            {"function", textOrNull(line.function)}};
}

Json placeJson(const SourceLine& line, const std::string& module) {
    Json json = lineJson(line);
    json["module"] = textOrNull(module);
    return json;
}

/// One entry for each of the user's lines, with the library frames beneath it.
Json linesJson(const std::vector<LineTime>& lines) {
    std::map<SourceLine, Json> byLine;
    for (const LineTime& line : lines) {
        const auto [entry, isNew] =
            byLine.try_emplace(line.place.line, placeJson(line.place.line, line.place.module));
        Json& json = entry->second;
        if (isNew) {
            json.update({{"time_s", 0.0},
                         {"in_worker", line.inWorker},
                         {"phases_s", Json::object()},
                         {"library", Json::array()}});
        }
        json["time_s"] = json["time_s"].get<double>() + line.time;
        for (const Phase phase : allOf<Phase>()) {
            if (const std::string key(keyOf(phase)); line.phases[phase] > 0) {
                json["phases_s"][key] = json["phases_s"].value(key, 0.0) + line.phases[phase];
            }
        }
        if (!line.place.library.function.empty()) {
            json["library"].emplace_back(lineJson(line.place.library))["time_s"] = line.time;
        }
    }
    std::multimap<double, Json, std::greater<>> byTime;
    for (auto& [line, json] : byLine) {
        const auto time = json["time_s"].get<double>();
        byTime.emplace(time, std::move(json));
    }
    Json all = Json::array();
    for (auto& [time, json] : byTime) {
        all.push_back(std::move(json));
    }
    return all;
}

} // namespace

void addCodeJson(Json& json, const Analysis& analysis) {
    const CodeTimes& code = analysis.code;
    json["attribution"] = {{"passes_on_modules", orNull(code.passesOnModules)},
                           {"passes_on_lines", orNull(code.passesOnLines)}};
    json["modules"] = Json::array();
    for (const ModuleTime& module : code.modules) {
        json["modules"].push_back({{"path", module.info.path},
                                   {"class", module.info.className},
                                   {"parent", textOrNull(module.info.parent)},
                                   {"instances", module.info.instances},
                                   {"calls", module.info.calls},
                                   {"forward_s", module.forward},
                                   {"backward_s", module.backward},
                                   {"recompute_s", module.recomputation},
                                   {"self_s", module.own}});
    }
    json["lines"] = linesJson(code.lines);
    json["operators"] = Json::array();
    for (const OperatorTime& row : code.operators) {
        json["operators"].push_back({{"name", row.name},
                                     {"shapes", row.shapes},
                                     {"count", row.count},
                                     {"time_s", row.time},
                                     {"flops", orNull(row.flops)},
                                     {"bytes", orNull(row.bytes)},
                                     {"floor_s", orNull(row.floor)}});
    }
}

Json placesJson(const std::vector<CodePlace>& places) {
    Json all = Json::array();
    for (const CodePlace& place : places) {
        for (const SourceLine* line : {&place.line, &place.library}) {
            Json json = placeJson(*line, place.module);
            if ((line == &place.line || !line->file.empty()) &&
                std::find(all.begin(), all.end(), json) == all.end()) {
                all.push_back(std::move(json));
            }
        }
    }
    return all;
}

Json codeChangesJson(const std::vector<CodeChange>& changes) {
    Json all = Json::array();
    for (const auto& [place, before, after] : changes) {
        all.emplace_back(placeJson(place.line, place.module))
            .update({{"library", place.library.function.empty() ? Json() : lineJson(place.library)},
                     {"baseline_s", before},
                     {"time_s", after}});
    }
    return all;
}

} // namespace stepscope
