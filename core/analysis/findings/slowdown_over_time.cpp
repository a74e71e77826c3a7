#include "core/analysis/findings/rule.h"
#include "core/base/statistics.h"

namespace stepscope::findings {
namespace {

constexpr std::array ownPhases{Phase::Data,      Phase::Transfer, Phase::Forward, Phase::Backward,
                               Phase::Optimizer, Phase::Gc,       Phase::Other};

/// Medians, so that one stall does not look like a trend.
struct Quarter {
    double time = 0;
    double input = 1;
    PhaseSeconds phases;
};

Quarter quarterOf(std::span<const Step* const> steps) {
    const auto median = [&](const auto& valueOf) {
        std::vector<double> values;
        for (const Step* step : steps) {
            values.push_back(valueOf(*step));
        }
        return medianOf(std::move(values));
    };
    Quarter quarter{
        .time = median([](const Step& step) {
            return toSeconds(step.duration - step.exposed()[Phase::Eval] - step.exposed()[Phase::Checkpoint] -
                             step.exposed()[Phase::Compile] - step.exposed()[Phase::Generate]);
        }),
        .input = median([](const Step& step) {
            return std::max(1.0, static_cast<double>(step.paddedTokens.value_or(step.samples.value_or(1))));
        })};
    for (const Phase phase : ownPhases) {
        quarter.phases[phase] =
            median([phase](const Step& step) { return toSeconds(step.exposed()[phase]); });
    }
    return quarter;
}

/// What piles up in a script slows some phases, and denormal numbers spare the data. A machine slows them
/// all.
bool allPhasesSlowed(const Quarter& first, const Quarter& last) {
    const double halfTheGrowth = (1 + last.time / first.time) / 2;
    return std::ranges::all_of(
        std::array{Phase::Data, Phase::Forward, Phase::Backward, Phase::Optimizer}, [&](Phase phase) {
            return first.phases[phase] > 0 && last.phases[phase] > halfTheGrowth * first.phases[phase];
        });
}

} // namespace

RuleResult slowdownOverTime(const Evidence& evidence) {
    constexpr std::size_t minSteps = 12;
    const StepList steps = headlineSteps(firstRankSteps(evidence.run));
    if (steps.size() < minSteps) {
        return NotMeasured{fmt::format("A trend needs {} steps past warm-up.", minSteps),
                           "Record a longer run."};
    }
    // A sample of a long run's quarter gives the same median.
    const std::size_t size = std::min<std::size_t>(steps.size() / 4, 2000);
    std::array<Quarter, 4> quarters;
    for (std::size_t index = 0; index < quarters.size(); ++index) {
        quarters.at(index) = quarterOf(std::span(steps).subspan(index * (steps.size() - size) / 3, size));
    }
    const Quarter& first = quarters.front();
    const auto growth = [&](const Quarter& quarter) {
        return quarter.time / first.time / std::max(1.0, quarter.input / first.input);
    };
    if (first.time <= 0) {
        return NothingFound();
    }
    const double total = growth(quarters[3]);
    const double slack = 0.1 * (total - 1);
    const bool keepsRising = growth(quarters[1]) > 1 - slack &&
                             growth(quarters[2]) > std::max(growth(quarters[1]) - slack, 1 + 2 * slack) &&
                             total > growth(quarters[2]) - slack;
    if (total < slowdownRatio || !keepsRising) {
        return NothingFound();
    }
    // With linear growth, the first quarter's median lies 1/8 into the run and the last one's 7/8, so the run
    // began faster than the first median by a sixth of the growth between them.
    const double fresh = 1 - std::min(0.5, (total - 1) / 6);
    const double excess = first.time * ((1 + growth(quarters[1]) + growth(quarters[2]) + total) / 4 - fresh);
    const Phase grown = std::ranges::max(
        ownPhases, {}, [&](Phase phase) { return quarters[3].phases[phase] - first.phases[phase]; });
    const bool knowsInput = steps.front()->paddedTokens || steps.front()->samples;
    const std::string medians =
        fmt::format("The median step went from {} in the first quarter to {} in the last.",
                    formatDuration(first.time), formatDuration(quarters[3].time));
    Finding finding{
        .severity = total >= 1.3 ? severityOfShare(evidence.shareOf(excess)) : Severity::Hint,
        .summary = fmt::format("Steps grew {:.0f}% longer during the run{}.", 100 * (total - 1),
                               knowsInput ? ", at equal input" : ""),
        .evidence = fmt::format("{} Most of that is in the {} phase, from {} to {}.{}", medians,
                                lowercase(labelOf(grown)), formatDuration(first.phases[grown]),
                                formatDuration(quarters[3].phases[grown]), evidence.whereIn({grown})),
        .fix = {.advice =
                    "Look for something that grows each step: a list of losses or outputs that is processed "
                    "again, a tensor kept without .detach(), or a hook that is registered in the loop." +
                    std::string(evidence.onCpu ? " Weights that decay into denormal numbers slow some "
                                                 "processors too; try torch.set_flush_denormal(True)."
                                               : "")},
        .edit =
            [share = evidence.shareOf(excess)](Scenario& scenario) {
                // Medians leave out the steps that grew most.
                stepScaled(std::pow(1 - std::min(share, 0.95), scenario.pick(1, 1, 1.5)))(scenario);
            },
        .where = evidence.code.longestIn({grown}),
        .focus = {Focus::View::Steps, Span{steps.front()->start, steps.back()->end()}}};
    if (evidence.onCpu && allPhasesSlowed(first, quarters[3])) {
        finding.severity = Severity::Hint;
        finding.evidence =
            medians + " Loading, both passes and the optimizer all slowed, which points to the machine.";
        finding.fix.advice = "Record again. If it recurs, check the processor's temperature, swapping, and "
                             "who shares the machine.";
        finding.edit = {};
        finding.where.clear();
    }
    return finding;
}

} // namespace stepscope::findings
