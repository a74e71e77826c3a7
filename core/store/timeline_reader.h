#pragma once

#include "core/run/spans.h"

#include <filesystem>
#include <memory>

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

/// Reads a run file's intervals a block at a time, so that cost follows what is in view and not the length
/// of the run. For one thread at a time. Tracks are indexes into tracks(). Throws Error.
class TimelineReader {
public:
    explicit TimelineReader(const std::filesystem::path& runFile);
    ~TimelineReader();
    TimelineReader(const TimelineReader&) = delete;
    TimelineReader& operator=(const TimelineReader&) = delete;

    [[nodiscard]] const std::vector<std::string>& names() const;
    [[nodiscard]] const std::vector<TrackInfo>& tracks() const;

    /// All that touch [from, to], by start.
    std::vector<Interval> intervals(std::size_t track, Nanos from, Nanos to);
    /// An estimate of the above's size, without decoding anything.
    [[nodiscard]] std::int64_t count(std::size_t track, Nanos from, Nanos to) const;
    /// Covers at least the part of [from, to] that the track spans, in bins no wider than asked for.
    Coverage coverage(std::size_t track, Nanos from, Nanos to, Nanos binWidth);

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace stepscope
