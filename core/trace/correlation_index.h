#pragma once

#include "core/run/timeline.h"

#include <algorithm>

namespace stepscope {

/// Joins runtime calls and the GPU work that they launched. It indexes one side, which must outlive it.
class CorrelationIndex {
public:
    explicit CorrelationIndex(std::vector<const Interval*> intervals) : intervals_(std::move(intervals)) {
        std::erase_if(intervals_, [](const Interval* interval) { return interval->correlation == 0; });
        std::ranges::stable_sort(intervals_, {}, [](const Interval* interval) {
            return std::pair(interval->correlation, interval->start);
        });
    }

    /// The interval with `other`'s id, or null. Ids wrap in a long run, so the latest use up to `other`'s
    /// time counts. A runtime call shares its id with the driver call inside it, and wins by starting first.
    [[nodiscard]] const Interval* find(const Interval& other) const {
        const auto sameId =
            std::ranges::equal_range(intervals_, other.correlation, {}, &Interval::correlation);
        if (sameId.size() <= 1) {
            return sameId.empty() ? nullptr : sameId.front();
        }
        constexpr Nanos sameUse = 10 * second;
        const auto after = std::ranges::upper_bound(sameId, other.start + sameUse, {}, &Interval::start);
        const Nanos latest = after[after == sameId.begin() ? 0 : -1]->start;
        return *std::ranges::lower_bound(sameId, latest - sameUse, {}, &Interval::start);
    }

private:
    std::vector<const Interval*> intervals_;
};

} // namespace stepscope
