#pragma once

#include "core/analysis/summary.h"
#include "core/run/timeline_source.h"

#include <functional>

// A GPU kernel and the runtime call that launched it share a correlation id; the innermost operator around
// that call, on the same thread, is the kernel's operator.
namespace stepscope {

/// The name of the row for kernels whose operator is not in the recording.
inline constexpr std::string_view unknownOperator = "(no operator recorded)";

struct TrackInterval {
    std::size_t track = 0;
    Interval interval;
};

/// The operator that launched GPU work, or the runtime call where no operator was around it.
std::optional<TrackInterval> findLauncher(TimelineSource& reader, const TrackInterval& kernel);

/// The summary's kernels, each split among the operators that launched it and named after them, so that
/// both add up to the same time. `summary` is that of `run`, or of a slice of it.
/// `progress` gets the share done, and may throw to cancel.
std::vector<KernelRow> kernelsByOperator(const Summary& summary, const Run& run, std::optional<Span> slice,
                                         TimelineSource& reader, const std::function<void(double)>& progress);

} // namespace stepscope
