#pragma once

#include "core/analysis/comparison.h"

namespace stepscope {

/// Fills in the comparison's parts and unexplained rest. `scale` turns the run's step into one with the
/// baseline's amount of work.
void splitGap(Comparison& comparison, const Analysis& baseline, const Analysis& run, double scale);

/// The comparison's explanation, built from its other fields.
std::string explainGap(const Comparison& comparison, const Analysis& baseline, const Analysis& run);

/// Empty unless the runs requested different settings but ran with the same ones.
std::string whyAlike(const Analysis& baseline, const Analysis& run);

bool phasesScaledAlike(const Analysis& baseline, const Analysis& run);

/// "precision (fp32 to bf16)".
std::string describeChange(const std::string& key, const Run& baseline, const Run& run);

} // namespace stepscope
