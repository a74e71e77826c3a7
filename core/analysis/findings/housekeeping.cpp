#include "core/analysis/findings/rule.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

std::string housekeepingFix(const Evidence& evidence, bool mostlyCollection) {
    if (mostlyCollection) {
        return "Remove gc.collect() from the loop. If Python collects by itself, call gc.freeze() after "
               "set-up.";
    }
    if (evidence.run.factNumber(FactKey::EmptyCacheCalls).value_or(0) >
        static_cast<double>(evidence.steps.size()) / 4) {
        return "Remove torch.cuda.empty_cache() from the loop; the allocator reuses its memory by itself.";
    }
    return evidence.pick(
        {.trainer =
             "Do this work less often: raise logging_steps, and have callbacks act every 50 steps or so.",
         .lightning =
             "Do this work less often: raise log_every_n_steps, and have callbacks act every 50 steps or so.",
         .otherwise = "Do this work every 50 steps or so, or on another thread."});
}

/// A host that waits for the GPU between phases, as in loss.item(), is not what holds the step up.
double costToTheStep(const Evidence& evidence, double time) {
    if (evidence.onCpu) {
        return time;
    }
    const auto idle = evidence.gpuIdleFor(IdleCause::Other);
    if (evidence.summary.onDeviceClock) {
        return idle ? *idle - evidence.manualDataLoading() : evidence.exposed(time, IdleCause::Other);
    }
    double sampled = 0;
    double reading = 0;
    for (const auto& [site, seconds] :
         evidence.samplesInPhases({Phase::Other, Phase::Gc}, Evidence::Waits::Included)) {
        sampled += seconds;
        reading += site->waitsForDevice() ? seconds : 0;
    }
    const double workShare = sampled > 0 ? 1 - reading / sampled : 1;
    const double afterSyncs = sampled > 0 ? evidence.gpuIdleFor(IdleCause::Sync).value_or(0) * workShare : 0;
    return std::min(evidence.exposed(time * workShare, IdleCause::Other), idle.value_or(time) + afterSyncs);
}

/// Whether the time recurs, and exceeds the few milliseconds a step of a framework's own bookkeeping.
bool isSteady(const Evidence& evidence, double time, double cost) {
    const auto between = [](const Step* step) {
        return toSeconds(step->exposed()[Phase::Other] + step->exposed()[Phase::Gc]);
    };
    const double maxPause = between(std::ranges::max(evidence.steps, {}, between));
    const double usual = std::min(cost, time - maxPause / static_cast<double>(evidence.steps.size()));
    const bool hasTrainer =
        evidence.framework == Framework::Trainer || evidence.framework == Framework::Lightning;
    const auto hit =
        std::ranges::count_if(evidence.steps, [&](const Step* step) { return between(step) > time / 3; });
    return hit >= 3 && usual > (hasTrainer ? 6e-3 : 2.5e-3);
}

/// The work is done every 50 steps. At worst that goes only for its longest line.
Edit lessHousekeeping(const Evidence& evidence, bool mostlyCollection) {
    constexpr double rarely = 0.02;
    double sampled = 0;
    double longest = 0;
    for (const auto& [site, time] : evidence.samplesInPhases({Phase::Other})) {
        sampled += site->preparesInput ? 0 : time;
        longest = site->preparesInput ? longest : std::max(longest, time);
    }
    const double other = evidence.phases[Phase::Other];
    const double loading = other > 0 ? evidence.manualDataLoading() / other : 0;
    return [=, elsewhere = sampled > 0 ? 1 - longest / sampled : 1](Scenario& scenario) {
        const double left =
            mostlyCollection ? scenario.atBest(0) : scenario.pick(std::max(elsewhere, rarely), rarely, 0);
        scenario.scaleHostWork(Phase::Gc, mostlyCollection ? 0 : left);
        scenario.scaleHostWork(Phase::Other, loading + (1 - loading) * left);
        scenario.forEach([&](Activity& activity) {
            if (!mostlyCollection && left < 1 && activity.phase == Phase::Other &&
                activity.kind == TaskKind::Wait) {
                activity = {.phase = Phase::Other};
            }
        });
    };
}

} // namespace

RuleResult housekeeping(const Evidence& evidence) {
    if (evidence.steps.empty()) {
        return needsRecording("what happens between phases");
    }
    // A CUDA graph's replay lies between the phases too, and only its kernels tell it apart.
    if (evidence.run.factOn(FactKey::GraphReplays) && !evidence.gpuIdleFor(IdleCause::Other)) {
        return needsKernels();
    }
    if (!evidence.run.factOn(FactKey::GraphReplays) &&
        evidence.phases[Phase::Forward] + evidence.phases[Phase::Backward] <= 0) {
        return needsRecording("its phases");
    }
    const double collection = evidence.phases[Phase::Gc];
    const double time = evidence.phases[Phase::Other] + collection - evidence.manualDataLoading();
    const double cost = costToTheStep(evidence, time);
    if (evidence.shareOf(cost) < 2 * hintShare) {
        return NothingFound();
    }
    const bool mostlyCollection = collection > time / 2;
    return Finding{
        .severity = isSteady(evidence, time, cost) ? severityOfShare(evidence.shareOf(cost)) : Severity::Hint,
        .summary = fmt::format("{} takes {:.0f}% of each step.",
                               mostlyCollection ? "Garbage collection"
                                                : "Work between the phases, such as logging or metrics,",
                               100 * evidence.shareOf(cost)),
        .evidence = fmt::format(
            "{} of a {} step is outside data loading, the passes and the optimizer{}.{}",
            formatDuration(time), formatDuration(evidence.mean),
            collection > 0.1 * time ? ", " + formatDuration(collection) + " of it in garbage collection" : "",
            evidence.whereIn({Phase::Other, Phase::Gc})),
        .fix = {.advice = housekeepingFix(evidence, mostlyCollection)},
        .edit = lessHousekeeping(evidence, mostlyCollection),
        .focus = evidence.focusOn(mostlyCollection ? Phase::Gc : Phase::Other)};
}

} // namespace stepscope::findings
