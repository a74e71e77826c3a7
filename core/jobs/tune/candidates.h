#pragma once

#include "core/analysis/analysis.h"

namespace stepscope {

/// Changes to try together, as KEY=VALUE.
struct Candidate {
    std::vector<std::string> changes;
    Edit edit;               ///< What they are expected to do.
    bool isPredicted = true; ///< False where the edit only bounds the gain.
};

/// What the findings and the replay suggest for a recorded script, in no order.
std::vector<Candidate> candidatesFor(const Analysis& baseline);

} // namespace stepscope
