#include "core/analysis/findings/rule.h"
#include "core/analysis/line_times.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

Fix loaderFix(const Evidence& evidence) {
    const Run& run = evidence.run;
    const double cores =
        run.factNumber(FactKey::UsableCores).value_or(8) / run.factNumber(FactKey::LocalRanks).value_or(1);
    const double now = run.observedNumber(SettingKey::LoaderWorkers).value_or(0);
    Fix fix{.risk = Risk::DataOrder,
            .advice = "Or make each sample cheaper: tokenize, decode and resize once, before training."};
    if (run.observedOn(SettingKey::BackgroundLoading) && now == 0) {
        // A trace shows that there are workers, but not how many.
        fix.advice.insert(0, "Raise the DataLoader's num_workers, and set persistent_workers=True. ");
        return fix;
    }
    const std::int64_t workers = std::llround(std::max(std::clamp(cores - 1, 2.0, 4.0), 2 * now));
    fix.changes.push_back({SettingKey::LoaderWorkers, workers});
    const bool ownsLoader =
        evidence.framework != Framework::BuiltIn && evidence.framework != Framework::Trainer;
    if (ownsLoader ||
        (evidence.framework == Framework::Trainer && evidence.hasVersion("transformers", 4, 36))) {
        fix.changes.push_back({SettingKey::PersistentWorkers, true});
    }
    if (ownsLoader && evidence.onGpu) {
        fix.changes.push_back({SettingKey::PinMemory, true});
    }
    return fix;
}

/// Where most of the wait is for workers that start anew each epoch, more workers would only make it worse.
void blameRestarts(const Evidence& evidence, double wait, Finding& finding) {
    const double each = evidence.run.factNumber(FactKey::WorkerRestartSeconds).value_or(0);
    if (workerRestartTime(evidence.run) < 0.5 * wait) {
        return;
    }
    finding.evidence += fmt::format(
        " Its workers start anew with each epoch, and the first batch then takes {}.", formatDuration(each));
    finding.fix = {{{SettingKey::PersistentWorkers, true}}, Risk::DataOrder};
    finding.caution = "Workers that are kept do not see changes made to the data set between epochs.";
    if (evidence.run.factNumber(FactKey::WorkerRestarts) >
        0.9 * static_cast<double>(evidence.all.size() - 1)) {
        finding.fix.advice =
            "They start in every step: if the loop calls iter(loader), call it once, before the loop.";
    }
}

/// Where no core is free for a worker, only cheaper samples help.
void addLoaderEdit(const Evidence& evidence, double cost, Finding& finding) {
    const double other = evidence.phases[Phase::Other];
    const Edit intoLoader = [share =
                                 other > 0 ? evidence.manualDataLoading() / other : 0](Scenario& scenario) {
        scenario.model.pauses[Phase::Data] += share * scenario.hostWorkIn(Phase::Other);
        scenario.scaleHostWork(Phase::Other, 1 - share);
    };
    const Edit withoutWait = inTurn({intoLoader, phaseScaled(Phase::Data, 0)});
    finding.edit =
        finding.fix.changes.empty() ? withoutWait : inTurn({intoLoader, editOf(finding.fix.changes)});
    if (finding.fix.changesSetting(SettingKey::LoaderWorkers) &&
        evidence.savingOf(finding.edit).high < std::min(cost, evidence.savingOf(withoutWait).high) / 4) {
        const bool keepUp = evidence.run.observedNumber(SettingKey::LoaderWorkers) > 0 &&
                            evidence.fitted.model.feedInterval == 0;
        finding.fix = {.advice = keepUp ? "The workers keep up, so more would not help. Hand over fewer and "
                                          "larger tensors, and keep the workers between epochs."
                                        : "More workers would find no free core. Make each sample cheaper: "
                                          "tokenize, decode and resize once, before training."};
        finding.caution.clear();
        finding.edit = withoutWait;
    }
}

// Handing over a ready batch costs about this much, so a shorter wait is no fault.
constexpr double unavoidableWait = 1e-3;

Severity severityOfWait(const Evidence& evidence, double wait, double cost) {
    return wait < unavoidableWait ? Severity::Hint : severityOfShare(evidence.shareOf(cost));
}

/// The copy's own time counts as much as the wait around it, since the GPU could compute meanwhile.
Finding slowUploads(const Evidence& evidence, double upload) {
    return {
        .severity = severityOfWait(evidence, upload, upload),
        .summary = fmt::format("The GPU waits for batches to be copied to it for {:.0f}% of each step.",
                               100 * evidence.shareOf(upload)),
        .evidence =
            fmt::format("It computes nothing during {} of copying in a {} step.{}", formatDuration(upload),
                        formatDuration(evidence.mean), evidence.whereIn({Phase::Transfer})),
        .fix =
            {.advice = evidence.pick(
                 {.trainer =
                      "Keep TrainingArguments(dataloader_pin_memory=True), and send fewer bytes: a smaller "
                      "type, converted on the GPU.",
                  .otherwise =
                      "Copy the next batch during this step: from pinned memory, with non_blocking=True, on "
                      "a stream of its own. Or send fewer bytes, and convert them on the GPU."})},
        .edit = phaseScaled(Phase::Transfer, 0),
        .where = evidence.code.longestIn({Phase::Transfer}),
        .focus = evidence.focusOn(Phase::Transfer)};
}

std::vector<CodePlace> inputLines(const Evidence& evidence) {
    for (const auto& [site, time] : evidence.samplesInPhases({Phase::Other})) {
        if (site->preparesInput) {
            return {
                {.line = {site->file, site->line, site->function}, .library = {.function = site->callee}}};
        }
    }
    return {};
}

} // namespace

RuleResult inputBound(const Evidence& evidence) {
    const double byHand = evidence.manualDataLoading();
    const bool mostlyByHand = byHand > evidence.phases[Phase::Data];
    const double wait = evidence.phases[Phase::Data] + byHand;
    if (evidence.steps.empty() || (wait == 0 && !evidence.watched())) {
        return needsRecording("the wait for data");
    }
    const double cost = evidence.exposed(wait, mostlyByHand ? IdleCause::Other : IdleCause::Data);
    const double upload = evidence.summary.onDeviceClock ? evidence.phases[Phase::Transfer] : 0;
    if (evidence.shareOf(std::max(cost, upload)) < hintShare) {
        return NothingFound();
    }
    if (upload > cost) {
        return slowUploads(evidence, upload);
    }
    const double onHost = meanHostPhases(evidence.steps).value_or(PhaseSeconds())[Phase::Data] + byHand;
    std::string details = fmt::format("The host waits {} for the next batch in a {} step",
                                      formatDuration(onHost), formatDuration(evidence.mean));
    details += evidence.summary.onDeviceClock || (!evidence.onCpu && evidence.gpuIdle())
                   ? fmt::format(", and the GPU is idle for {} of that.", formatDuration(cost))
                   : ".";
    if (mostlyByHand) {
        details += " That includes lines of the loop that lead up to the forward pass.";
    } else if (const auto workers = evidence.run.observedNumber(SettingKey::LoaderWorkers)) {
        details += fmt::format(" The loader has {}.",
                               *workers == 0 ? "no workers" : formatCount(std::llround(*workers), "worker"));
    }
    const Phase phase = mostlyByHand ? Phase::Other : Phase::Data;
    Finding finding{.severity = severityOfWait(evidence, wait, cost),
                    .summary = fmt::format("Steps wait for data for {:.0f}% of their time.",
                                           100 * evidence.shareOf(wait)),
                    .evidence = details + evidence.whereIn({phase}),
                    .fix = loaderFix(evidence),
                    .caution = "Workers draw their own random numbers, so random augmentation will differ.",
                    .where = mostlyByHand ? inputLines(evidence) : evidence.code.longestIn({phase}),
                    .focus = evidence.focusOn(IdleCause::Data).value_or(evidence.focusOn(phase))};
    blameRestarts(evidence, wait, finding);
    addLoaderEdit(evidence, cost, finding);
    return finding;
}

} // namespace stepscope::findings
