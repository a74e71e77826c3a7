#pragma once

#include "core/run/memory_profile.h"
#include "core/run/phase_line.h"

namespace stepscope {

struct MemoryBlock {
    MemoryHolder holder;
    Span life{-timeLimit, timeLimit};
    double MemoryDemand::*part = &MemoryDemand::fixed;
};

/// The peak, the curve and the demands within the span.
MemoryProfile profileOfBlocks(const std::vector<MemoryBlock>& blocks, Span span, const PhaseLine& phases);

/// Adds up those with the same role and place, and puts the largest first.
std::vector<MemoryHolder> mergedHolders(const std::vector<MemoryHolder>& holders);

} // namespace stepscope
