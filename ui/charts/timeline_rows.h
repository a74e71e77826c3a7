#pragma once

#include "ui/models/run_timeline.h"

#include <set>

namespace stepscope::ui {

/// A run on the timeline's shared axis, where x is seconds after `origin`.
struct PlacedRun {
    std::shared_ptr<RunTimeline> timeline;
    int colour = 0;
    Nanos origin = 0;
    std::optional<Span> selection;
    std::vector<bool> matches; ///< By name; empty while nothing is searched for.
    std::set<std::size_t> expanded;

    [[nodiscard]] double toX(Nanos time) const { return toSeconds(time - origin); }
    [[nodiscard]] Nanos toTime(double x) const { return origin + std::llround(x * 1e9); }
};

struct TimelineFilter {
    std::optional<int> rank;
    bool operators = true;
    bool runtimeCalls = false;
};

struct TimelineRow {
    enum class Kind { RunName, Steps, Track };

    Kind kind = Kind::Track;
    std::size_t run = 0;
    int rank = 0;
    std::size_t track = 0;
    QString label;
    int lanes = 1;
    bool expandable = false;
    int top = 0;
    int height = 0;

    // What was last drawn, kept for hit testing.
    std::vector<Interval> intervals;
    std::vector<int> laneOf;
    int lanesDrawn = 1;
};

/// Each run's name, then for each rank its steps, phases, host threads and GPU streams.
std::vector<TimelineRow> layOutTimeline(const std::vector<PlacedRun>& runs, const TimelineFilter& filter);

} // namespace stepscope::ui
