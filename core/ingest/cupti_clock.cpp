#include "core/ingest/cupti_clock.h"

#include <algorithm>

namespace stepscope {
namespace {

/// NTP slews a clock by at most 0.05%.
constexpr Nanos steepestDriftRatio = 1000;

} // namespace

void CuptiClock::addReading(Span monotonic, Nanos cuptiTime) {
    const Nanos error = monotonic.length() / 2 + microsecond;
    Reading reading{cuptiTime, monotonic.start + monotonic.length() / 2 - cuptiTime};
    if (stretches_.empty()) {
        stretches_.push_back({reading});
        lastError_ = error;
        return;
    }
    const Reading last = stretches_.back().back();
    const Nanos change = std::abs(reading.offset - last.offset) - error - lastError_;
    if (cuptiTime < last.cuptiTime ||
        change > (reading.monotonic() - last.monotonic()) / steepestDriftRatio) {
        stretches_.emplace_back();
    } else if (change <= 0) {
        // Usually the offset is constant, and following the readings' noise would bend the gaps between
        // kernels.
        reading.offset = last.offset;
    }
    lastError_ = reading.offset == last.offset ? lastError_ : error;
    stretches_.back().push_back(reading);
}

Nanos CuptiClock::interpolate(const Stretch& stretch, Nanos cuptiTime) {
    const auto after = std::ranges::upper_bound(stretch, cuptiTime, {}, &Reading::cuptiTime);
    if (after == stretch.begin() || after == stretch.end()) {
        return cuptiTime + (after == stretch.begin() ? stretch.front() : stretch.back()).offset;
    }
    const Reading& before = after[-1];
    const double share =
        toSeconds(cuptiTime - before.cuptiTime) / toSeconds(after->cuptiTime - before.cuptiTime);
    return cuptiTime + before.offset +
           static_cast<Nanos>(share * static_cast<double>(after->offset - before.offset));
}

Nanos CuptiClock::toMonotonic(Nanos cuptiTime, Nanos delivered) const {
    // The latest stretch that had begun by the delivery and that puts the record within itself.
    for (std::size_t index = stretches_.size() - 1; index > 0; --index) {
        const Nanos earliest = stretches_[index - 1].back().monotonic();
        const Nanos time = delivered > earliest ? interpolate(stretches_[index], cuptiTime) : earliest;
        if (time > earliest && time <= delivered) {
            return time;
        }
    }
    return interpolate(stretches_.front(), cuptiTime);
}

std::vector<Span> CuptiClock::jumps() const {
    std::vector<Span> spans;
    for (std::size_t index = 1; index < stretches_.size(); ++index) {
        spans.push_back({stretches_[index - 1].back().monotonic(), stretches_[index].front().monotonic()});
    }
    return spans;
}

} // namespace stepscope
