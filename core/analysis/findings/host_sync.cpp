#include "core/analysis/findings/code_evidence.h"

namespace stepscope::findings {
namespace {

/// The line that waits most often, after the one that leaves the GPU idle for longest if that stands out.
std::vector<CodePlace> linesAroundSyncs(const Evidence& evidence) {
    PlaceTotals waits;
    PlaceTotals idle;
    forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& place, const CostTime& time) {
        waits.add(place, cost.syncs);
        idle.add(place, time.host);
    });
    std::vector<CodePlace> places = waits.longest();
    if (const auto slowest = idle.longest();
        slowest.size() == 1 && idle.total() > evidence.gpuIdleFor(IdleCause::Sync).value_or(0) / 2) {
        std::erase(places, slowest.front());
        places.insert(places.begin(), slowest.front());
    }
    return places;
}

} // namespace

RuleResult hostSync(const Evidence& evidence) {
    const auto idle = evidence.gpuIdleFor(IdleCause::Sync);
    if (!evidence.onGpu) {
        return NothingFound();
    }
    if (!idle) {
        return needsKernels();
    }
    // Time inside a sync is mostly the GPU's work. Only the idle time after it can be won.
    if (evidence.shareOf(*idle) < hintShare) {
        return NothingFound();
    }
    const double syncs = meanSyncs(evidence.captured);
    const PhaseSeconds work = evidence.summary.devicePhases.value_or(evidence.phases);
    const bool inModel =
        evidence.summary.onDeviceClock && evidence.phases[Phase::Forward] - work[Phase::Forward] > *idle / 2;
    const std::string where =
        evidence.whereIn({inModel ? Phase::Forward : Phase::Other}, Evidence::Waits::Included);
    return Finding{
        .severity = severityOfShare(evidence.shareOf(*idle)),
        .summary = fmt::format("The GPU idles for {:.0f}% of each step after the host has waited for it.",
                               100 * evidence.shareOf(*idle)),
        .evidence =
            fmt::format("The host synchronises {} a step. That empties the GPU's "
                        "queue, and leaves it idle for {} of {}{}.{}",
                        syncs == 1 ? "once" : formatNumber(syncs) + " times", formatDuration(*idle),
                        formatDuration(evidence.mean), inModel ? ", mostly in the forward pass" : "", where),
        .fix = {.advice =
                    inModel
                        ? "Keep values on the GPU inside the model and its hooks, and do the host's work on "
                          "them only when logging."
                        : "Call .item(), .cpu() and print() on GPU tensors only when logging, keep running "
                          "sums on the GPU, and copy batches from pinned memory with non_blocking=True."},
        .edit =
            [ownShare = inModel ? std::max(0.0, 1 - *idle / evidence.phases[Phase::Forward])
                                : 1](Scenario& scenario) {
                changes::noSyncs(scenario);
                // At best, the work that makes the values goes with them.
                scenario.scaleHostWork(Phase::Other, scenario.pick(1, 1, 0));
                scenario.scaleHostWork(Phase::Forward, scenario.pick(1, 1, ownShare));
            },
        .where = linesAroundSyncs(evidence),
        .focus = evidence.focusOn(IdleCause::Sync).value_or(Focus{Focus::View::Utilisation})};
}

} // namespace stepscope::findings
