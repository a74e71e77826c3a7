#pragma once

#include "core/analysis/summary.h"

#include <span>

namespace stepscope {

enum class AxisKind { Time, Steps };

/// Maps one run's clock to a chart's x axis. On a step axis, step N spans N - 0.5 to N + 0.5.
class RunAxis {
public:
    RunAxis() = default;
    /// A run without steps always gets a time axis. `steps` must outlive this.
    RunAxis(AxisKind kind, std::span<const Step> steps, Nanos origin);

    [[nodiscard]] AxisKind kind() const { return kind_; }
    [[nodiscard]] double toX(Nanos time) const;
    [[nodiscard]] Nanos toTime(double x) const;
    [[nodiscard]] const Step* stepAt(double x) const;

private:
    AxisKind kind_ = AxisKind::Time;
    std::span<const Step> steps_;
    Nanos origin_ = 0;
};

/// The last step that starts at or before `time`, else the first. `steps` must not be empty.
std::size_t stepIndexAt(std::span<const Step> steps, Nanos time);

inline double widthOf(Range range) {
    return range.high - range.low;
}

/// `view`, moved and if need be shrunk to lie within `limits`.
Range confined(Range view, Range limits);

/// `view` scaled about `anchor`, no narrower than `narrowest`.
Range zoomed(Range view, double anchor, double factor, double narrowest);

} // namespace stepscope
