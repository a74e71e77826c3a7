#pragma once

#include "core/report/verdict_blocks.h"

// What several runs have in common is said once.
namespace stepscope {

/// Each run's blocks under its name. Those that are the same for several follow, under all their names.
Blocks withSharedOnce(const RunSet& set, const std::vector<Blocks>& byRun);

/// The findings of all runs in one list, hints last. Runs with the same fault and fix share an entry.
Blocks mergedFindingBlocks(const RunSet& set);

/// With each run's label in place of its name.
Document withShortNames(Document document, const RunSet& set);

/// All the words of a block, for comparing and searching.
std::string wordsOf(const Block& block);

} // namespace stepscope
