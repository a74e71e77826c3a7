#pragma once

#include "core/analysis/range_contents.h"
#include "ui/models/run_timeline.h"
#include "ui/models/table_model.h"

namespace stepscope::ui {

/// A stretch of one rank's time.
struct RankRange {
    std::shared_ptr<const LoadedRun> loaded;
    std::size_t run = 0; ///< Among the runs on show.
    int rank = 0;
    Span span;
    QString label; ///< Tells it from the other ranges on offer.
};

/// Rich text: how busy the GPU was, why it idled, and what the host did.
QString describeRange(const RankRange& range, const HostWork& host, const DeviceWorkInRange& device);

Table rangeKernelTable(const RankRange& range, const DeviceWorkInRange& device);

/// For a range without kernels: whether none ran, or none were captured.
QString whyNoKernels(const RankRange& range);

} // namespace stepscope::ui
