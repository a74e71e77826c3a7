#pragma once

#include "core/analysis/analysis.h"

#include <QString>

namespace stepscope::ui {

/// Rich text: the source around the longest lines, by function, with each line's time beside it. With a
/// module, only the time in it and its children counts.
QString sourceListing(const Analysis& analysis, const std::string& module);

} // namespace stepscope::ui
