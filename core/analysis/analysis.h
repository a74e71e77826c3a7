#pragma once

#include "core/analysis/finding.h"
#include "core/analysis/speed/expected_speed.h"

namespace stepscope {

/// All that a front end shows of one run. The window, the JSON and the PDF read this and nothing else.
struct Analysis {
    Run run;
    Summary summary;
    SpeedJudgement expected;
    std::vector<Finding> findings; ///< In the order to show them.
    std::vector<Abstention> abstentions;
    std::string verdict; ///< A sentence or two that lead everything else.
};

Analysis analyse(Run run);

std::string describeSawtooth(const Sawtooth& sawtooth);

} // namespace stepscope
