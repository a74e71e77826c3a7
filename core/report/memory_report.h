#pragma once

#include "core/report/document.h"
#include "core/report/json.h"

namespace stepscope {

/// Null without a memory profile.
Json memoryJson(const Analysis& analysis);

/// A column a run. Without rows where none has a profile.
TextTable memoryTable(const Analyses& runs);
/// What holds most at the peak, by role, module and line.
TextTable holderTable(const Analysis& run, std::size_t limit);

Ink inkOf(MemoryRole role);

} // namespace stepscope
