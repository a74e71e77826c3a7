#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

RuleResult debugMode(const Evidence& evidence) {
    const Run& run = evidence.run;
    const bool anomalies = run.observedOn(SettingKey::AnomalyDetection);
    const bool blocking = run.observedOn(SettingKey::LaunchBlocking) && evidence.onGpu;
    if (!anomalies && !blocking) {
        return evidence.watched() ? RuleResult(NothingFound()) : needsRecording("debug modes");
    }
    Fix fix;
    if (anomalies) {
        fix.changes.push_back({SettingKey::AnomalyDetection, false});
    }
    if (blocking) {
        fix.changes.push_back({SettingKey::LaunchBlocking, false});
    }
    const SettingKey key = fix.changes.front().key;
    const std::string& source = run.setting(key).source;
    const double passes = evidence.phases[Phase::Forward] + evidence.phases[Phase::Backward];
    return Finding{
        .severity = Severity::Warning,
        .summary = anomalies ? "Anomaly detection is on, which records a stack for every operator and checks "
                               "every gradient."
                             : "CUDA_LAUNCH_BLOCKING is on, so the host waits for every kernel.",
        .evidence = fmt::format("It was on during steps{}. The passes take {} of a {} step.",
                                source.empty() ? "" : ", set at " + source, formatDuration(passes),
                                formatDuration(evidence.mean)),
        .fix = fix,
        .edit = atMost(launchingScaled(evidence.onCpu ? evidence.floorShare() : 0)),
        .focus = {.view = Focus::View::Settings, .setting = std::string(keyOf(key))}};
}

} // namespace stepscope::findings
