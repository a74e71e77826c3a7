#include "core/analysis/findings/rule.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

std::string housekeepingFix(const Evidence& evidence, bool mostlyCollection) {
    if (mostlyCollection) {
        return "Remove gc.collect() from the loop. If Python collects by itself, call gc.freeze() after "
               "set-up.";
    }
    if (evidence.run.factNumber("empty_cache_calls").value_or(0) >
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

} // namespace

Outcome housekeeping(const Evidence& evidence) {
    if (evidence.steps.empty()) {
        return needsRecording("what happens between phases");
    }
    const double collection = evidence.phases[Phase::Gc];
    const double time = evidence.phases[Phase::Other] + collection;
    // A host that waits for the GPU between phases, as in loss.item(), is not what holds the step up.
    const double cost = std::min(evidence.exposed(time, IdleCause::Other),
                                 evidence.gpuIdleFor(IdleCause::Other).value_or(time) +
                                     evidence.gpuIdleFor(IdleCause::Sync).value_or(0));
    const bool hasPhases = evidence.phases[Phase::Forward] + evidence.phases[Phase::Backward] > 0;
    if (!hasPhases) {
        return needsRecording("its phases");
    }
    if (evidence.shareOf(cost) < 2 * hintShare) {
        return NothingFound();
    }
    const auto isHit = [&](const Step* step) {
        return toSeconds(step->host[Phase::Other] + step->host[Phase::Gc]) > time / 3;
    };
    const auto hit = std::ranges::count_if(evidence.steps, isHit);
    // Any training framework spends a millisecond or two a step on its own books.
    constexpr double usualOverhead = 2.5e-3;
    const bool steady = hit >= 3 && time > usualOverhead;
    const bool mostlyCollection = collection > time / 2;
    return Finding{
        .severity = steady ? severityOfShare(evidence.shareOf(cost)) : Severity::Hint,
        .summary = fmt::format("{} takes {:.0f}% of each step.",
                               mostlyCollection ? "Garbage collection"
                                                : "Work between the phases, such as logging or metrics,",
                               100 * evidence.shareOf(time)),
        .evidence = fmt::format(
            "{} of a {} step is outside data loading, the passes and the optimizer{}.{}",
            formatDuration(time), formatDuration(evidence.mean),
            collection > 0.1 * time ? ", " + formatDuration(collection) + " of it in garbage collection" : "",
            evidence.whereIn({Phase::Other, Phase::Gc})),
        .fix = housekeepingFix(evidence, mostlyCollection),
        .savingPerStep = {0.5 * cost, cost},
        .focus = evidence.focusOn(mostlyCollection ? Phase::Gc : Phase::Other)};
}

} // namespace stepscope::findings
