#include "core/report/run_axis.h"

#include <algorithm>
#include <cmath>

namespace stepscope {

RunAxis::RunAxis(AxisKind kind, std::span<const Step> steps, Nanos origin)
    : kind_(steps.empty() ? AxisKind::Time : kind), steps_(steps), origin_(origin) {}

double RunAxis::toX(Nanos time) const {
    if (kind_ == AxisKind::Time) {
        return toSeconds(time - origin_);
    }
    const std::size_t index = stepIndexAt(steps_, time);
    const Step& step = steps_[index];
    // Beyond the last step the scale is the mean step's, because a last step can be an empty stub.
    const double mean =
        toSeconds(steps_.back().end() - steps_.front().start) / static_cast<double>(steps_.size());
    double within = 0;
    if (time < step.end()) {
        within = toSeconds(time - step.start) / toSeconds(std::max<Nanos>(step.duration, 1));
    } else {
        within = 1 + (index + 1 == steps_.size() && mean > 0 ? toSeconds(time - step.end()) / mean : 0);
    }
    return step.index - 0.5 + within;
}

Nanos RunAxis::toTime(double x) const {
    if (kind_ == AxisKind::Time) {
        return origin_ + std::llround(x * 1e9);
    }
    const auto after = std::ranges::upper_bound(steps_, x + 0.5, {}, &Step::index);
    const Step& step = after == steps_.begin() ? steps_.front() : *std::prev(after);
    const double within = x + 0.5 - step.index;
    if (within <= 1) {
        return step.start + std::llround(within * static_cast<double>(step.duration));
    }
    const auto whole = static_cast<double>(steps_.back().end() - steps_.front().start);
    return step.end() + std::llround((within - 1) * whole / static_cast<double>(steps_.size()));
}

const Step* RunAxis::stepAt(double x) const {
    if (steps_.empty()) {
        return nullptr;
    }
    const Nanos time = toTime(x);
    const Step& step = steps_[stepIndexAt(steps_, time)];
    return time >= step.start && time < step.end() ? &step : nullptr;
}

std::size_t stepIndexAt(std::span<const Step> steps, Nanos time) {
    const auto after = std::ranges::upper_bound(steps, time, {}, &Step::start);
    return static_cast<std::size_t>(std::max<std::ptrdiff_t>(after - steps.begin() - 1, 0));
}

Range confined(Range view, Range limits) {
    const double width = widthOf(view);
    if (width >= widthOf(limits)) {
        return limits;
    }
    const double low = std::max(limits.low, std::min(view.low, limits.high - width));
    return {low, low + width};
}

Range zoomed(Range view, double anchor, double factor, double narrowest) {
    factor = std::max(factor, narrowest / widthOf(view));
    return {anchor - (anchor - view.low) * factor, anchor + (view.high - anchor) * factor};
}

} // namespace stepscope
