#pragma once

#include "core/run/timeline_source.h"

#include <algorithm>

namespace stepscope::test {

class MemoryTimeline final : public TimelineSource {
public:
    explicit MemoryTimeline(Timeline timeline) : timeline_(std::move(timeline)) {
        for (const auto& [kind, rank, device, lane, all] : timeline_.tracks) {
            const Nanos first = all.empty() ? 0 : all.front().start;
            TrackInfo& info =
                tracks_.emplace_back(TrackInfo{kind, rank, device, lane, std::ssize(all), first, first});
            Nanos& longest = longest_.emplace_back();
            for (const Interval& interval : all) {
                info.last = std::max(info.last, interval.end());
                longest = std::max(longest, interval.duration);
            }
        }
    }

    [[nodiscard]] const std::vector<std::string>& names() const override { return timeline_.names; }
    [[nodiscard]] const std::vector<TrackInfo>& tracks() const override { return tracks_; }
    std::vector<Interval> intervals(std::size_t track, Nanos from, Nanos to) override {
        const std::vector<Interval>& all = timeline_.tracks.at(track).intervals;
        const auto first = std::ranges::lower_bound(all, from - longest_[track], {}, &Interval::start);
        std::vector found(first, std::ranges::upper_bound(first, all.end(), to, {}, &Interval::start));
        std::erase_if(found, [from](const Interval& interval) { return interval.end() < from; });
        return found;
    }

private:
    Timeline timeline_;
    std::vector<TrackInfo> tracks_;
    std::vector<Nanos> longest_; ///< By track: bounds how early an interval that reaches `from` can start.
};

} // namespace stepscope::test
