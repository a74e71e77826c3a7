#pragma once

#include "core/report/document.h"
#include "core/report/json.h"

namespace stepscope {

/// A waterfall and its table. Empty without a fix that gains.
std::vector<Block> planBlocks(const Analysis& analysis);
Json planJson(const Analysis& analysis);

std::vector<Block> whatIfBlocks(const Analysis& analysis, const Prediction& prediction);
Json whatIfJson(const Analysis& analysis, const Prediction& prediction);

} // namespace stepscope
