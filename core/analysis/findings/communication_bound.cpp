#include "core/analysis/findings/memory_headroom.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

/// DataParallel copies the model out and gathers the results each step, from one Python process.
Finding dataParallel(const Evidence& evidence, double devices) {
    const EnumArray<KernelCategory, double>& times = evidence.summary.categoryTimePerStep;
    const double copying =
        evidence.summary.kernelsAreOperators
            ? 0
            : (times[KernelCategory::Collective] + times[KernelCategory::Memcpy]) / devices;
    const double idle = std::max(0.0, evidence.gpuIdle().value_or(0) -
                                          evidence.exposed(evidence.phases[Phase::Data], IdleCause::Data));
    const double cost = std::min(copying + idle, 0.9 * evidence.mean);
    return {
        .severity = severityOfShare(evidence.shareOf(0.75 * cost)),
        .summary = fmt::format(
            "DataParallel copies the model to {:.0f} GPUs and gathers their results on every step.", devices),
        .evidence = fmt::format(
            "A GPU spends {} a step on copies and collectives, and waits {} for other things than data.",
            copying > 0 ? formatDuration(copying) : "an unmeasured time",
            evidence.gpuIdle() ? formatDuration(idle) : "an unmeasured time"),
        .fix = {.advice = fmt::format(
                    "Start a process for each GPU with torchrun --nproc_per_node {:.0f}. Trainer then uses "
                    "DistributedDataParallel by itself; a plain loop must wrap the model in it.",
                    devices)},
        .edit = atMost(inTurn(
            {launchingScaled(1 / devices), [](Scenario& scenario) { changes::communication(scenario, 0); }})),
        .focus = {Focus::View::Utilisation}};
}

/// The minimum over the ranks, since what the others spend beyond that is waiting for a straggler.
std::optional<double> exposedCollectives(const Evidence& evidence) {
    if (evidence.onCpu) {
        return evidence.run.factNumber(FactKey::HostCommunicationSecondsPerStep);
    }
    std::optional<double> minimum;
    for (const RankFigures& rank : evidence.summary.ranks) {
        if (rank.exposedCommunication) {
            minimum = std::min(minimum.value_or(*rank.exposedCommunication), *rank.exposedCommunication);
        }
    }
    return minimum ? std::optional(*minimum + evidence.gpuIdleFor(IdleCause::Communication).value_or(0))
                   : std::nullopt;
}

/// Says how the figure relates to those of the ranks.
std::string describeExposure(const Evidence& evidence, double cost) {
    const std::vector<RankFigures>& ranks = evidence.summary.ranks;
    const auto least = std::ranges::min_element(
        ranks, {}, [](const RankFigures& rank) { return rank.exposedCommunication.value_or(HUGE_VAL); });
    if (evidence.onCpu || least == ranks.end()) {
        return fmt::format("Collectives run alone for {} of a {} step.", formatDuration(cost),
                           formatDuration(evidence.mean));
    }
    const double alone = least->exposedCommunication.value_or(0);
    std::string text = fmt::format("Collectives run alone for {} a step", formatDuration(alone));
    text += ranks.size() > 1 ? fmt::format(" on rank {}, the least of any rank; the others' further time in "
                                           "them is waiting for each other.",
                                           least->rank)
                             : ".";
    return cost > alone ? text + " The GPU also idles for " + formatDuration(cost - alone) + " around them."
                        : text;
}

/// A backward pass computes for about twice as long as the forward pass. On a CPU, DDP's all-reduce also
/// uses the cores for copying, which the collectives' own time does not show.
std::optional<double> backwardExcess(const Evidence& evidence) {
    const double passes = evidence.run.observedOn(SettingKey::GradCheckpointing) ? 3 : 2;
    std::optional<double> minimum;
    for (const RankFigures& rank : evidence.summary.ranks) {
        const double excess =
            std::max(0.0, rank.phases[Phase::Backward] - passes * rank.phases[Phase::Forward]);
        minimum = std::min(minimum.value_or(excess), excess);
    }
    return minimum;
}

} // namespace

RuleResult communicationBound(const Evidence& evidence) {
    const Run& run = evidence.run;
    if (const double devices = run.observedNumber(SettingKey::DevicesUsed).value_or(1);
        run.observedOn(SettingKey::DataParallel) && devices > 1) {
        return dataParallel(evidence, devices);
    }
    const double reductions = run.factNumber(FactKey::GradientReductionsPerStep).value_or(1);
    const bool everyMicroBatch = reductions > 1.5 && run.observedNumber(SettingKey::WorldSize) > 1;
    const auto measured = exposedCollectives(evidence);
    const auto exposed =
        everyMicroBatch && evidence.onCpu ? std::max(measured, backwardExcess(evidence)) : measured;
    if (!exposed) {
        return run.observedNumber(SettingKey::WorldSize) > 1 ? RuleResult(needsKernels()) : NothingFound();
    }
    const double cost = std::min(*exposed, evidence.mean);
    if (evidence.shareOf(cost) < hintShare) {
        return NothingFound();
    }
    const double avoidable = everyMicroBatch ? cost * (1 - 1 / reductions) : cost;
    return Finding{
        .severity = severityOfShare(evidence.shareOf(everyMicroBatch ? avoidable : 0.7 * cost)),
        .summary = fmt::format("Communication that no compute hides takes {:.0f}% of each step.",
                               100 * evidence.shareOf(cost)),
        .evidence = fmt::format(
            "{}{}",
            exposed == measured
                ? describeExposure(evidence, cost)
                : fmt::format(
                      "The backward pass outlasts its usual twice the forward pass for {} of a {} step.",
                      formatDuration(cost), formatDuration(evidence.mean)),
            everyMicroBatch
                ? fmt::format(" Gradients are reduced {:.0f} times a step, where once would do.", reductions)
                : ""),
        .fix = {.risk = everyMicroBatch ? Risk::None : Risk::Numerics,
                .advice = everyMicroBatch
                              ? "Run all micro-batches but the last inside model.no_sync(), or "
                                "accelerator.accumulate(model)."
                              : fmt::format(
                                    "Do more work for each exchange, with {}gradient accumulation. Check the "
                                    "links between GPUs with nvidia-smi topo -m.",
                                    twiceTheBatchFits(evidence).value_or(true) ? "a larger batch or " : "")},
        .caution = everyMicroBatch ? "" : "A larger batch changes results.",
        .edit = everyMicroBatch ? Edit(changes::noSync) : [](Scenario& scenario) {
            // Twice the work an exchange halves it, and faster links may hide the rest.
            changes::communication(scenario, scenario.pick(0.5, 0.5, 0));
        },
        .focus = {Focus::View::Kernels}};
}

} // namespace stepscope::findings
