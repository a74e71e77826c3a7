#pragma once

#include "core/journal/journal_reader.h"

namespace stepscope {

/// Those of the files that are journals, in order of start. One that cannot be
/// read is left out with a note on another; if none can be, this throws its Error.
std::vector<Journal> readJournals(const std::vector<std::filesystem::path>& files);

/// One run from its processes' journals and the traces that they name.
Capture ingest(std::vector<Journal> journals);

} // namespace stepscope
