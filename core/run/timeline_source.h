#pragma once

#include "core/run/spans.h"

namespace stepscope {

struct TrackInfo {
    TrackKind kind = TrackKind::Operators;
    int rank = 0;
    std::optional<int> device;
    std::string lane;
    std::int64_t count = 0;
    Nanos first = 0;
    Nanos last = 0;
};

/// A run's intervals, wherever they are kept. Tracks are indexes into tracks(). For one thread at a time.
class TimelineSource {
public:
    TimelineSource() = default;
    virtual ~TimelineSource() = default;
    TimelineSource(const TimelineSource&) = delete;
    TimelineSource& operator=(const TimelineSource&) = delete;

    [[nodiscard]] virtual const std::vector<std::string>& names() const = 0;
    [[nodiscard]] virtual const std::vector<TrackInfo>& tracks() const = 0;
    /// All that touch [from, to], by start.
    virtual std::vector<Interval> intervals(std::size_t track, Nanos from, Nanos to) = 0;

    [[nodiscard]] std::vector<std::size_t> tracksOf(int rank, TrackKind kind) const {
        std::vector<std::size_t> found;
        for (std::size_t track = 0; track < tracks().size(); ++track) {
            if (tracks()[track].rank == rank && tracks()[track].kind == kind) {
                found.push_back(track);
            }
        }
        return found;
    }
};

} // namespace stepscope
