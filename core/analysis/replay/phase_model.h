#pragma once

#include "core/analysis/replay/step_model.h"
#include "core/run/steps.h"

namespace stepscope {

/// One rank's mean step, which the model is fitted to.
struct RankTimes {
    StepList steps;
    PhaseSeconds host;
    PhaseSeconds exposed;
};

/// For a run without a task graph: its operators on one clock, or its phases on the host's and the GPU's.
StepModel phaseModel(const Run& run, const Summary& summary, const CodeTimes& code,
                     const SpeedJudgement& expected, std::vector<RankTimes> ranks);

} // namespace stepscope
