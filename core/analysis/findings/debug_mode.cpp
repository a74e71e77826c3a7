#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

RuleResult debugMode(const Evidence& evidence) {
    const Run& run = evidence.run;
    const bool anomalies = run.observedOn("anomaly_detection");
    const bool blocking = run.observedOn("launch_blocking") && evidence.onGpu;
    if (!anomalies && !blocking) {
        return evidence.watched() ? RuleResult(NothingFound()) : needsRecording("debug modes");
    }
    const std::string key = anomalies ? "anomaly_detection" : "launch_blocking";
    const std::string& source = run.settings.at(key).source;
    const double passes = evidence.phases[Phase::Forward] + evidence.phases[Phase::Backward];
    const double bound = evidence.gpuIdle().value_or(passes);
    const Range saving = anomalies ? Range{0.2 * passes, 0.85 * passes} : Range{0.3 * bound, bound};
    return Finding{
        .severity = Severity::Warning,
        .summary = anomalies ? "Anomaly detection is on, which records a stack for every operator and checks "
                               "every gradient."
                             : "CUDA_LAUNCH_BLOCKING is on, so the host waits for every kernel.",
        .evidence = fmt::format("It was on during steps{}. The passes take {} of a {} step.",
                                source.empty() ? "" : ", set at " + source, formatDuration(passes),
                                formatDuration(evidence.mean)),
        .fix = std::string(
                   anomalies ? evidence.pick({.lightning = "Use Trainer(detect_anomaly=False), and remove "
                                                           "any torch.autograd.set_detect_anomaly(True).",
                                              .otherwise = "Remove torch.autograd.set_detect_anomaly(True), "
                                                           "or the detect_anomaly() block."})
                             : "") +
               (anomalies && blocking ? " " : "") + (blocking ? "Unset CUDA_LAUNCH_BLOCKING." : ""),
        .savingPerStep = saving,
        .focus = {.view = Focus::View::Settings, .setting = key}};
}

} // namespace stepscope::findings
