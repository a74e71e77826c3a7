#pragma once

#include "core/journal/journal_reader.h"
#include "core/trace/trace.h"

namespace stepscope {

/// What the CUPTI collector saw in a journal's process, if it ran there. The journal's steps are on the
/// run's clock already. Only steps with all their records count as covered; losses become notes. Throws
/// Error.
std::optional<Trace> readCollectorSpool(Run& run, const Journal& journal);

} // namespace stepscope
