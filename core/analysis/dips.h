#pragma once

#include "core/analysis/utilisation.h"

namespace stepscope {

/// Finds the dips of each of the view's curves, and their causes. `timeline` may be null.
void addDips(Utilisation& view, const Run& run, TimelineSource* timeline);

/// "Waiting for data", or that the recording does not show the cause.
std::string_view causeLabel(const Dip& dip);

} // namespace stepscope
