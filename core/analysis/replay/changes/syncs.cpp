#include "core/analysis/replay/changes.h"

namespace stepscope::changes {

void noSyncs(Scenario& scenario) {
    if (scenario.model.computesOnHost) {
        throw Unpredictable("The run has no GPU to wait for.");
    }
    scenario.forEach([](Activity& activity) {
        if (activity.kind == TaskKind::Wait && activity.phase != Phase::Eval &&
            activity.phase != Phase::Checkpoint) {
            activity = {.phase = activity.phase};
        }
    });
}

} // namespace stepscope::changes
