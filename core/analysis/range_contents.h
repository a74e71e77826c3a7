#pragma once

#include "core/run/phase_line.h"
#include "core/run/run.h"
#include "core/run/timeline_source.h"

#include <functional>

// What one rank did in any stretch of time. Work that crosses an end counts only as far as it lies inside.
namespace stepscope {

struct NamedTime {
    std::string name;
    std::int64_t count = 0;
    Nanos time = 0;
};

struct HostWork {
    Nanos length = 0;

    std::vector<NamedTime>
        activities;               ///< Innermost annotations, and phases where there is none. Longest first.
    std::vector<NamedTime> calls; ///< Outermost operators and runtime calls, longest first.

    /// The longest activity, and the call that takes much of the time: "Forward: aten::conv2d".
    /// Empty where nothing does.
    [[nodiscard]] std::string name() const;
};

struct DeviceWorkInRange {
    std::map<int, Nanos> busy;        ///< By device.
    std::vector<KernelTotal> kernels; ///< Longest first. Operators' self time on a run without GPU events.
};

/// Called as a long stretch is read. It may throw to cancel.
using KeepReading = std::function<void()>;

PhaseLine phasesIn(TimelineSource& timeline, int rank, Span span);
HostWork hostWorkIn(
    TimelineSource& timeline, int rank, Span span, const KeepReading& keepReading = [] {});
DeviceWorkInRange deviceWorkIn(
    const Run& run, TimelineSource& timeline, int rank, Span span, const KeepReading& keepReading = [] {});

/// About how many intervals the rank has in the stretch, without reading any.
double expectedIntervals(const TimelineSource& timeline, int rank, Span span);

/// An operator's or annotation's name without the wrapping that PyTorch adds.
std::string_view shortHostName(std::string_view name);

} // namespace stepscope
