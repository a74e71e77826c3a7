#pragma once

#include "core/report/document.h"

// The top of a document: the answer, and the findings.
namespace stepscope {

using Blocks = std::vector<Block>;

/// A dot in its colour, and its name.
std::vector<Phrase> runLabel(const ShownRun& run);

Blocks verdictBlocks(const RunSet& set, const FixJudge& judge);
Blocks findingBlocks(const RunSet& set, std::size_t run, bool explainsHints);

} // namespace stepscope
