#pragma once

#include "core/run/spans.h"

namespace stepscope {

/// Maps CUPTI's time onto CLOCK_MONOTONIC, from readings of both. CUPTI's is Unix time, which can be set,
/// or under WSL a raw clock, which drifts.
class CuptiClock {
public:
    /// In order. `monotonic` brackets the reading of CUPTI's clock.
    void addReading(Span monotonic, Nanos cuptiTime);

    [[nodiscard]] bool empty() const { return stretches_.empty(); }
    /// A clock that was set back shows some times twice; when CUPTI delivered the record tells them apart.
    [[nodiscard]] Nanos toMonotonic(Nanos cuptiTime, Nanos delivered) const;
    /// The monotonic times within which the clock was set, where no mapping is certain.
    [[nodiscard]] std::vector<Span> jumps() const;

private:
    struct Reading {
        Nanos cuptiTime = 0;
        Nanos offset = 0;
        [[nodiscard]] Nanos monotonic() const { return cuptiTime + offset; }
    };
    using Stretch = std::vector<Reading>; ///< Between two jumps.

    static Nanos interpolate(const Stretch& stretch, Nanos cuptiTime);

    std::vector<Stretch> stretches_;
    Nanos lastError_ = 0;
};

} // namespace stepscope
