#pragma once

#include "core/journal/journal_reader.h"

namespace stepscope {

/// Adds the loader workers' samples, the graph breaks, and the source around the lines that take most time.
/// The run must have its costs and samples.
void addCodeDetails(Run& run, const std::vector<Journal>& journals);

} // namespace stepscope
