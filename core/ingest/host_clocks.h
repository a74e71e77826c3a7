#pragma once

#include "core/journal/journal_reader.h"

namespace stepscope {

/// Puts every host's journals on the wall clock of the first rank's host. Ranks leave a step's last
/// collective together, so the median difference between those moments is the difference between their
/// clocks.
void alignHostClocks(std::vector<Journal>& journals);

} // namespace stepscope
