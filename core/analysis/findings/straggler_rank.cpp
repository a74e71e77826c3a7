#include "core/analysis/findings/rule.h"
#include "core/base/statistics.h"

namespace stepscope::findings {
namespace {

struct Straggler {
    const RankFigures* rank = nullptr;
    double own = 0;
    double others = 0;

    [[nodiscard]] double lead() const { return own - others; }
};

/// The rank with the largest value, against the median of the rest.
template <typename ValueOf>
Straggler largestOutlier(const std::vector<RankFigures>& ranks, const ValueOf& valueOf) {
    const RankFigures& worst = *std::ranges::max_element(ranks, {}, valueOf);
    std::vector<double> others;
    for (const RankFigures& rank : ranks) {
        if (&rank != &worst) {
            others.push_back(valueOf(rank));
        }
    }
    return {&worst, valueOf(worst), medianOf(std::move(others))};
}

/// DDP's all-reduce makes every rank's step equally long, so only time before it tells ranks apart. On a
/// GPU, the host's time in the passes is mostly waiting, so it is ignored.
std::pair<Straggler, Phase> slowestOnHost(const Evidence& evidence) {
    std::pair<Straggler, Phase> worst{{}, Phase::Other};
    for (const Phase phase : {Phase::Data, Phase::Gc, Phase::Eval, Phase::Checkpoint, Phase::Compile,
                              Phase::Other, Phase::Optimizer, Phase::Forward}) {
        const Straggler found = largestOutlier(
            evidence.summary.ranks, [phase](const RankFigures& rank) { return rank.exposedPhases[phase]; });
        const bool counts =
            evidence.onCpu || (phase != Phase::Other && phase != Phase::Optimizer && phase != Phase::Forward);
        // DDP broadcasts buffers in the forward pass, so the other ranks may wait there for the straggler.
        const double margin = phase == Phase::Forward || phase == Phase::Other ? 1.5 : 1;
        if (counts && found.lead() > margin * worst.first.lead()) {
            worst = {found, phase};
        }
    }
    return worst;
}

/// The rank's input against that of the rank with the least.
double inputRatio(const Run& run, int rank) {
    const auto inputOf = [&](int which) {
        return meanOver(headlineSteps(stepsOfRank(run, which)),
                        [](const Step& step) { return step.paddedTokens ? step.paddedTokens : step.samples; })
            .value_or(0);
    };
    const double minInput = inputOf(std::ranges::min(ranksOf(run), {}, inputOf));
    return minInput > 0 ? inputOf(rank) / minInput : 1;
}

std::string whereOnRank(const Run& run, int rank, Phase phase) {
    const auto site = std::ranges::max_element(run.sourceSamples, {}, [&](const SourceSample& entry) {
        return entry.rank == rank && entry.phase == phase ? entry.time : -1;
    });
    return site != run.sourceSamples.end() && site->rank == rank && site->phase == phase
               ? " Most of it is in " + describeSample(*site) + "."
               : "";
}

} // namespace

RuleResult stragglerRank(const Evidence& evidence) {
    const std::vector<RankFigures>& ranks = evidence.summary.ranks;
    if (ranks.size() < 2) {
        return evidence.run.observedNumber(SettingKey::WorldSize) > 1
                   ? RuleResult(NotMeasured{"Only one rank has steps here.", "Record or import them all."})
                   : NothingFound();
    }
    auto [straggler, phase] = slowestOnHost(evidence);
    std::string details;
    if (std::ranges::all_of(ranks,
                            [](const RankFigures& rank) { return rank.exposedCommunication.has_value(); })) {
        // The last rank to arrive at a collective waits least in it.
        const Straggler last = largestOutlier(
            ranks, [](const RankFigures& rank) { return -rank.exposedCommunication.value_or(0); });
        details = fmt::format("Its GPU spends {} a step in collectives with no compute beside them, and the "
                              "others {}, waiting for it. ",
                              formatDuration(-last.own), formatDuration(-last.others));
        if (straggler.rank == last.rank && straggler.lead() > last.lead() / 2) {
            details += fmt::format("Its {} phase takes {} longer than theirs.", lowercase(labelOf(phase)),
                                   formatDuration(straggler.lead()));
        } else {
            details +=
                fmt::format("It is busy for {} of its own {} step.",
                            formatDuration(last.rank->gpuBusy.value_or(0)), formatDuration(last.rank->mean));
        }
        straggler = last;
    } else {
        details =
            fmt::format("Its {} phase takes {} a step, against {} on the others.", lowercase(labelOf(phase)),
                        formatDuration(straggler.own), formatDuration(straggler.others));
    }
    if (straggler.rank == nullptr) {
        return NothingFound();
    }
    const double moreInput = inputRatio(evidence.run, straggler.rank->rank);
    const bool hasMoreInput = moreInput > 1.2;
    // More input lengthens the backward pass too, by about twice as much, where the others' waiting hides it.
    const bool hidesBackward =
        hasMoreInput && phase == Phase::Forward && !straggler.rank->exposedCommunication;
    const double backwardLead =
        hidesBackward
            ? std::min(2 * straggler.lead(), straggler.rank->phases[Phase::Backward] * (1 - 1 / moreInput))
            : 0;
    const double wait = std::min(straggler.lead() + backwardLead, evidence.mean);
    if (evidence.shareOf(wait) < 2 * hintShare) {
        return NothingFound();
    }
    details +=
        hasMoreInput ? fmt::format(" Its batches are {:.1f} times as large as the smallest.", moreInput) : "";
    return Finding{
        .severity = wait < 1e-3 ? Severity::Hint : severityOfShare(evidence.shareOf(wait)),
        .summary = fmt::format("Rank {} keeps the others waiting for {:.0f}% of each step.",
                               straggler.rank->rank, 100 * evidence.shareOf(wait)),
        .evidence = details + whereOnRank(evidence.run, straggler.rank->rank, phase),
        .fix = {.advice = "Even out the ranks: move work that only this one does out of the step, give all "
                          "ranks batches of like length, and check its cores, disk and GPU."},
        .edit = changes::evenRanks,
        .ranks = {straggler.rank->rank},
        .focus = {Focus::View::Utilisation}};
}

} // namespace stepscope::findings
