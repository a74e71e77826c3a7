#include "core/report/json.h"

#include "core/analysis/settings.h"
#include "core/report/code_json.h"
#include "core/report/memory_report.h"
#include "core/report/predictions.h"

#include <cstdio>

namespace stepscope {
namespace {

Json valueJson(const std::optional<Value>& value) {
    return value ? std::visit([](const auto& held) { return Json(held); }, *value) : Json();
}

template <typename Enum>
Json timesJson(const std::optional<EnumArray<Enum, double>>& times) {
    Json json;
    if (times) {
        for (const Enum key : allOf<Enum>()) {
            json[std::string(keyOf(key))] = (*times)[key];
        }
    }
    return json;
}

/// Nine keys that add up to the step. Generation and garbage collection are part of "other" here.
Json phasesJson(std::optional<PhaseSeconds> phases) {
    if (!phases) {
        return nullptr;
    }
    (*phases)[Phase::Other] += (*phases)[Phase::Generate] + (*phases)[Phase::Gc];
    Json json = timesJson(phases);
    json.erase("generate");
    json.erase("gc");
    return json;
}

Json phaseKeysJson(const std::vector<Phase>& phases) {
    Json keys = Json::array();
    for (const Phase phase : phases) {
        keys.push_back(keyOf(phase));
    }
    return keys;
}

Json phaseDeltasJson(const std::optional<PhaseSeconds>& deltas, const std::vector<Phase>& unmatched) {
    Json json = phasesJson(deltas);
    for (const Phase phase : unmatched) {
        if (const std::string key(keyOf(phase)); json.contains(key)) {
            json[key] = nullptr;
        }
    }
    return json;
}

Json devicesJson(const Run& run) {
    Json devices = Json::array();
    for (const Device& device : run.devices) {
        if (device.used && !device.name.empty()) {
            devices.push_back({{"name", device.name},
                               {"kind", device.kind},
                               {"index", orNull(device.index)},
                               {"memory_bytes", orNull(device.memoryBytes)}});
        }
    }
    return devices;
}

Json stepsJson(const Analysis& analysis) {
    const StepFigures& steps = analysis.summary.steps;
    return {{"count", steps.count},
            {"mean_s", orNull(steps.mean)},
            {"median_s", orNull(steps.median)},
            {"p95_s", orNull(steps.p95)},
            {"basis", steps.basis},
            {"inferred", analysis.run.hasFact(FactKey::StepsInferredFrom)},
            {"durations_s", steps.durations}};
}

Json settingsJson(const Run& run) {
    Json settings = Json::object();
    for (const SettingInfo& info : settingTable) {
        if (info.isAlwaysListed) {
            settings[std::string(info.name.key)] = {
                {"requested", nullptr}, {"observed", nullptr}, {"source", nullptr}, {"mismatch", false}};
        }
    }
    for (const std::string& key : orderedSettingKeys({&run})) {
        const Setting& setting = run.settings.at(key);
        settings[key] = {{"requested", valueJson(setting.requested)},
                         {"observed", valueJson(setting.observed)},
                         {"source", textOrNull(setting.source)},
                         {"mismatch", isMismatch(key, setting)}};
    }
    return settings;
}

Json gpuJson(const std::optional<GpuFigures>& gpu) {
    if (!gpu) {
        return nullptr;
    }
    return {{"kernel_count", gpu->kernelCount},
            {"kernel_time_s", gpu->kernelTime},
            {"busy_s", gpu->busy},
            {"span_s", gpu->span},
            {"busy_share", gpu->busyShare},
            {"busy_s_per_step", orNull(gpu->busyPerStep)},
            {"exposed_communication_s_per_step", orNull(gpu->exposedCommunicationPerStep)},
            {"idle_s_per_step", timesJson(gpu->idlePerStep)}};
}

Json kernelsJson(const Summary& summary, bool copies) {
    Json kernels = Json::array();
    for (const KernelRow& row : summary.kernels) {
        if (isCopy(row.kernel.category) == copies) {
            kernels.push_back(
                {{"name", row.kernel.name},
                 {"short_name", row.shortName},
                 {"category", keyOf(row.kernel.category)},
                 {"count", row.count},
                 {"time_s", row.time},
                 {"time_s_per_step", summary.capturedSteps > 0 ? Json(row.timePerStep) : Json()},
                 {"precision", textOrNull(row.kernel.precision)},
                 {"tensor_cores", orNull(row.kernel.tensorCores)}});
        }
    }
    return kernels;
}

Json findingJson(const Finding& finding) {
    Json changes = Json::object();
    for (const Change& change : finding.fix.changes) {
        changes[std::string(keyOf(change.key))] = valueJson(change.value);
    }
    return {{"id", finding.id},
            {"severity", keyOf(finding.severity)},
            {"summary", finding.summary},
            {"evidence", finding.evidence},
            {"fix", finding.caution.empty() ? finding.fixText : finding.fixText + " " + finding.caution},
            {"changes", changes},
            {"risk", keyOf(finding.fix.risk)},
            {"changes_results", finding.fix.changesResults()},
            {"saving_s_per_step", rangeJson(finding.savingPerStep)},
            {"saving_hours", rangeJson(finding.savingHours)},
            {"explained_by", textOrNull(finding.explainedBy)},
            {"ranks", finding.ranks},
            {"where", placesJson(finding.where)}};
}

Json expectedJson(const SpeedJudgement& judgement) {
    if (!judgement.speed) {
        return nullptr;
    }
    const ExpectedSpeed& speed = *judgement.speed;
    return {{"device", speed.device},
            {"precision", speed.precision},
            {"flops_per_step", speed.flopsPerStep},
            {"floor_s", speed.floor},
            {"expected_s", rangeJson(speed.expected)},
            {"share_of_peak", orNull(speed.flopsUtilisation)},
            {"mfu", orNull(speed.flopsUtilisation)},
            {"pace", speed.pace ? Json(keyOf(*speed.pace)) : Json()},
            {"verdict", speed.verdict}};
}

Json sawtoothJson(const std::optional<Sawtooth>& sawtooth) {
    if (!sawtooth) {
        return nullptr;
    }
    return {{"active_s", sawtooth->timed ? Json(toSeconds(sawtooth->active.length())) : Json()},
            {"mean", sawtooth->mean},
            {"peak", sawtooth->peak},
            {"trough", sawtooth->trough},
            {"depth", sawtooth->depth()},
            {"dips", sawtooth->dips},
            {"period_s", orNull(sawtooth->period)}};
}

template <typename Item, typename Convert>
Json arrayOf(const std::vector<Item>& items, const Convert& convert) {
    Json array = Json::array();
    for (const Item& item : items) {
        array.push_back(convert(item));
    }
    return array;
}

void addBreakdowns(Json& json, const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    json["other_parts_s"] = summary.phases ? Json{{"generate", (*summary.phases)[Phase::Generate]},
                                                  {"gc", (*summary.phases)[Phase::Gc]}}
                                           : Json();
    json["per_rank"] = arrayOf(summary.ranks, [](const RankFigures& rank) {
        return Json{{"rank", rank.rank},
                    {"mean_s", rank.mean},
                    {"phases_s", phasesJson(rank.phases)},
                    {"gpu_busy_s_per_step", orNull(rank.gpuBusy)},
                    {"exposed_communication_s_per_step", orNull(rank.exposedCommunication)}};
    });
    json["per_device"] = arrayOf(summary.devices, [](const DeviceFigures& device) {
        return Json{{"label", device.label},
                    {"name", textOrNull(device.name)},
                    {"used", device.used},
                    {"busy_share", orNull(device.busyShare)},
                    {"sampled_share", orNull(device.sampledShare)}};
    });
    json["sawtooth"] = sawtoothJson(summary.sawtooth);
    json["sites"] = arrayOf(analysis.run.sourceSamples, [](const SourceSample& site) {
        return Json{{"rank", site.rank},
                    {"phase", keyOf(site.phase)},
                    {"file", site.file},
                    {"line", site.line},
                    {"function", site.function},
                    {"callee", textOrNull(site.callee)},
                    {"time_s", toSeconds(site.time)}};
    });
    json["facts"] = Json::object();
    for (const auto& [key, value] : analysis.run.facts) {
        json["facts"][key] = valueJson(value);
    }
}

} // namespace

Json textOrNull(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

Json rangeJson(const std::optional<Range>& range) {
    return range ? Json::array({range->low, range->high}) : Json();
}

Json toJson(const Analysis& analysis) {
    const Run& run = analysis.run;
    const Summary& summary = analysis.summary;
    Json json{{"name", run.info.name},
              {"status", keyOf(run.info.status)},
              {"status_message", textOrNull(run.info.statusMessage)},
              {"kind", keyOf(run.info.kind)},
              {"source", run.info.source},
              {"verdict", analysis.verdict},
              {"verdict_lead", keyOf(analysis.lead)},
              {"findings", arrayOf(analysis.findings, findingJson)},
              {"plan", planJson(analysis)},
              {"ranks", run.info.ranks},
              {"devices", devicesJson(run)},
              {"throughput",
               {{"samples_per_s", orNull(summary.samplesPerSecond)},
                {"tokens_per_s", orNull(summary.tokensPerSecond)}}},
              {"startup_s", orNull(summary.startup)},
              {"peak_memory_bytes", orNull(summary.peakMemoryBytes)},
              {"sampled_peak_memory_bytes", orNull(summary.sampledPeakMemoryBytes)},
              {"phases_s", phasesJson(summary.phases)},
              {"unmeasured_phases", phaseKeysJson(summary.unmeasuredPhases)},
              {"device_phases_s", phasesJson(summary.devicePhases)},
              {"exposed_phases_s", phasesJson(summary.exposedPhases)},
              {"settings", settingsJson(run)},
              {"gpu", gpuJson(summary.gpu)},
              {"expected", expectedJson(analysis.expected)},
              {"not_judged",
               arrayOf(analysis.abstentions,
                       [](const Abstention& rule) {
                           return Json{{"id", rule.id}, {"reason", rule.text()}, {"remedy", rule.remedy}};
                       })},
              {"notes", arrayOf(run.notes, [](const Note& note) {
                   return Json{{"code", note.code}, {"text", note.text}, {"count", note.count}};
               })}};
    addBreakdowns(json, analysis);
    addCodeJson(json, analysis);
    json["memory"] = memoryJson(analysis);
    json["kernels"] = kernelsJson(summary, false);
    json["copies"] = kernelsJson(summary, true);
    json["steps"] = stepsJson(analysis);
    return json;
}

Json toJson(const Comparison& comparison) {
    const auto ifTimed = [&](double seconds) { return comparison.speedup ? Json(seconds) : Json(); };
    return {
        {"name", comparison.name},
        {"summary", comparison.summary()},
        {"verdict", keyOf(comparison.verdict)},
        {"comparable", comparison.comparable()},
        {"not_comparable_because", comparison.obstacle ? Json(keyOf(*comparison.obstacle)) : Json()},
        {"basis", keyOf(comparison.basis)},
        {"speedup", orNull(comparison.speedup)},
        {"speedup_ci95", rangeJson(comparison.speedupCi)},
        {"settings_changed", comparison.settingsChanged},
        {"phase_delta_s", phaseDeltasJson(comparison.phaseDelta, comparison.unmatchedPhases)},
        {"exposed_phase_delta_s", phaseDeltasJson(comparison.exposedPhaseDelta, comparison.unmatchedPhases)},
        {"changed_phases", phaseKeysJson(comparison.changedPhases)},
        {"category_delta_s", timesJson(comparison.categoryDelta)},
        {"changed_modules", codeChangesJson(comparison.code.modules)},
        {"changed_lines", codeChangesJson(comparison.code.lines)},
        {"gap_s", ifTimed(comparison.gap)},
        {"parts", arrayOf(comparison.parts,
                          [](const GapPart& part) {
                              return Json{{"setting", textOrNull(part.setting)},
                                          {"text", part.text},
                                          {"factor", orNull(part.factor)},
                                          {"seconds", part.seconds}};
                          })},
        {"unexplained_s", ifTimed(comparison.unexplained)}};
}

void printJson(const Json& json) {
    std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

} // namespace stepscope
