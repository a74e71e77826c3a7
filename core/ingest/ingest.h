#pragma once

#include "core/journal/journal_reader.h"

namespace stepscope {

/// The journals in a folder and the folders below it, by content and in order of start. One that cannot be
/// read is left out with a note on another; if none can be, this throws its Error.
std::vector<Journal> readJournalsIn(const std::filesystem::path& folder);

/// One run from its processes' journals and the traces that they name.
Capture ingest(std::vector<Journal> journals);

} // namespace stepscope
