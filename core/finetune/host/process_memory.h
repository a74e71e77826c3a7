#pragma once

#include <cstdint>
#include <optional>

namespace stepscope::finetune {

std::optional<std::int64_t> residentBytes();

/// From now on, an allocation that takes this process more than `bytes` further fails, which can be
/// reported, instead of making the machine swap or kill something.
void limitMemoryGrowth(std::int64_t bytes);

/// Keeps freed tensors' pages for the next step. Otherwise the C library hands large blocks back to the
/// kernel, and every step pays to have them zeroed again.
void keepFreedMemory();

} // namespace stepscope::finetune
