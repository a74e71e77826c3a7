#pragma once

#include "core/base/error.h"
#include "core/jobs/finetune_job.h"

namespace stepscope {

struct NoBatchFits : Error {
    using Error::Error;
};

inline constexpr int cancelledExitStatus = 130;

/// The largest number from 1 to `maximum` that fits, to within a sixteenth; 0 where none does.
std::int64_t largestThatFits(std::int64_t maximum, const std::function<bool(std::int64_t)>& fits);

/// Tries batches for two full-length steps each, in runs that are not kept. Empty after a cancel. Throws
/// Error where not even one sample fits.
std::optional<std::int64_t> findLargestBatch(const FinetuneSpec& spec, const LineListener& report);

} // namespace stepscope
