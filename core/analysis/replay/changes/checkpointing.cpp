#include "core/analysis/replay/changes.h"

namespace stepscope::changes {

void noCheckpointing(Scenario& scenario) {
    scenario.keepsActivations = true;
    const auto recomputes = [&](const Activity& activity) {
        return activity.cost >= 0 && scenario.costOf(activity)->recomputed;
    };
    if (scenario.timeOf(recomputes) > 0) {
        scenario.changeCode([&](Activity& activity) {
            const CodeCost* cost = scenario.costOf(activity);
            if (recomputes(activity)) {
                activity.shorten(0);
            } else if (cost != nullptr && activity.isInPasses() && activity.kind == TaskKind::Work &&
                       cost->name.empty()) {
                // Much of the Python in the passes is checkpointing's own.
                activity.time *= scenario.atBest(0);
            }
        });
        return;
    }
    if (!scenario.run.observedOn(SettingKey::GradCheckpointing)) {
        throw Unpredictable("The run shows no recomputation.");
    }
    // The repeat is at most the forward pass, less a head and a loss that run once.
    const auto timeIn = [&](Phase phase) {
        return scenario.timeOf(
            [&](const Activity& each) { return each.phase == phase && scenario.model.computes(each); });
    };
    const auto& speed = scenario.expected.speed;
    const double ceiling = 2 * (speed ? speed->maxRecomputation : std::nullopt).value_or(HUGE_VAL);
    const double backward = timeIn(Phase::Backward);
    const double repeat = std::min({timeIn(Phase::Forward), backward / 2, ceiling});
    // Without the repeat, a backward pass takes about twice as long as the forward pass.
    const double least = std::clamp(backward - 2 * repeat, repeat / 2, repeat);
    const double share = backward > 0 ? 1 - scenario.pick(least, (least + repeat) / 2, repeat) / backward : 1;
    scenario.changeCode(
        [&](Activity& activity) { activity.time *= activity.phase == Phase::Backward ? share : 1; });
}

} // namespace stepscope::changes
