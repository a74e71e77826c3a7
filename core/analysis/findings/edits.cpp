#include "core/analysis/findings/edits.h"

namespace stepscope::findings {

Edit partly(Edit edit, double share) {
    if (share == 1) {
        return edit;
    }
    return [whole = std::move(edit), share](Scenario& scenario) {
        const StepModel before = scenario.model;
        whole(scenario);
        scenario.keepsActivations = false;
        StepModel& after = scenario.model;
        for (std::size_t rank = 0; rank < before.ranks.size(); ++rank) {
            for (std::size_t index = 0; index < before.ranks[rank].size(); ++index) {
                double& time = after.ranks[rank][index].time;
                time = std::lerp(before.ranks[rank][index].time, time, share);
            }
        }
        for (const Phase phase : allOf<Phase>()) {
            after.pauses[phase] = std::lerp(before.pauses[phase], after.pauses[phase], share);
        }
        after.feedInterval = std::lerp(before.feedInterval, after.feedInterval, share);
    };
}

Edit atMost(Edit edit) {
    return [whole = std::move(edit)](Scenario& scenario) {
        if (scenario.outlook != Outlook::Worst) {
            partly(whole, scenario.pick(0, 0.5, 1))(scenario);
        }
    };
}

Edit phaseScaled(Phase phase, double share) {
    return [=](Scenario& scenario) { scenario.scalePhase(phase, share); };
}

Edit computeScaled(double share) {
    return [=](Scenario& scenario) { scenario.scaleCompute(share); };
}

Edit stepScaled(double share) {
    return [=](Scenario& scenario) {
        for (const Phase phase : allOf<Phase>()) {
            scenario.scalePhase(phase, std::max(share, 1e-3));
        }
    };
}

Edit launchingScaled(double share) {
    return [=](Scenario& scenario) {
        for (const Phase phase : {Phase::Forward, Phase::Backward, Phase::Optimizer}) {
            scenario.scaleHostWork(phase, share);
        }
    };
}

} // namespace stepscope::findings
