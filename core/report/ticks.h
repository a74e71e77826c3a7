#pragma once

#include "core/report/series.h"

namespace stepscope {

std::string formatValue(double value, Unit unit);

struct Tick {
    double value = 0;
    std::string label;
};

/// About `count` round values within the range, all labelled in one unit that people read.
std::vector<Tick> ticksFor(Range range, Unit unit, int count);

/// The same for whole step numbers.
std::vector<Tick> stepTicksFor(Range range, int count);

/// For a RunAxis.
inline std::vector<Tick> axisTicksFor(Range range, AxisKind kind, int count) {
    return kind == AxisKind::Steps ? stepTicksFor(range, count) : ticksFor(range, Unit::Seconds, count);
}

} // namespace stepscope
