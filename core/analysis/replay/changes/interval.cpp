#include "core/analysis/replay/changes.h"
#include "core/base/text.h"
#include "core/run/steps.h"

namespace stepscope::changes {

void interval(Scenario& scenario, Phase phase, double steps) {
    const std::span<const Step> all = firstRankSteps(scenario.run);
    const auto times =
        static_cast<double>(std::ranges::count_if(scenario.run.steps, [phase](const Step& step) {
            return step.host[phase] + step.exposed()[phase] > 0;
        }));
    const auto ranks = static_cast<double>(std::ranges::count_if(
        scenario.summary.ranks, [phase](const RankFigures& rank) { return rank.exposedPhases[phase] > 0; }));
    if (times == 0) {
        throw Unpredictable("No step of the run has the " + lowercase(labelOf(phase)) + " phase.");
    }
    const double occasions = times / std::max(ranks, 1.0);
    const double share = static_cast<double>(all.size()) / occasions / steps;
    // One occasion says nothing of how often they come.
    scenario.scalePhase(phase, occasions > 1 || share > 1 ? share : scenario.atBest(share));
}

} // namespace stepscope::changes
