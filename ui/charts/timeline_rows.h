#pragma once

#include "ui/models/run_timeline.h"

#include <cmath>
#include <set>

namespace stepscope::ui {

/// A run on the timeline's shared axis, where x is seconds after `origin`.
struct PlacedRun {
    std::shared_ptr<RunTimeline> timeline;
    QString label;
    int colour = 0;
    Nanos origin = 0;
    std::optional<Span> selection;
    std::vector<bool> matches;      ///< By name; empty while nothing is searched for.
    std::set<std::size_t> expanded; ///< Tracks that show all their levels.
    std::set<int> openRanks;        ///< Ranks that show all their tracks among the rows of GPUs.

    [[nodiscard]] double toX(Nanos time) const { return toSeconds(time - origin); }
    [[nodiscard]] Nanos toTime(double x) const { return origin + std::llround(x * 1e9); }
};

struct TimelineFilter {
    std::optional<int> rank;
    bool operators = true;
    bool runtimeCalls = false;
    bool gpusOnly = false;
};

struct TimelineRow {
    enum class Kind { RunName, Steps, Utilisation, Gpu, Track };

    Kind kind = Kind::Track;
    std::size_t run = 0;
    int rank = 0;
    std::size_t track = 0;
    std::vector<std::size_t> streams;      ///< Those of the GPU that a Utilisation or Gpu row shows.
    const GpuActivity* activity = nullptr; ///< That GPU's.
    const UtilisationLine* curve = nullptr;
    const UtilisationLine* samples = nullptr; ///< NVML's curve, for where `curve` has no kernels.
    QString label;
    int lanes = 1;
    bool expandable = false;
    int top = 0;
    int height = 0;

    // What was last drawn, kept for hit testing.
    std::vector<Interval> intervals;
    std::vector<int> laneOf;
    int lanesDrawn = 1;

    /// The curve that holds at a time. It may be null.
    [[nodiscard]] const UtilisationLine* curveAt(Nanos time) const {
        return curve != nullptr && !std::isnan(curve->percentAt(time)) ? curve : samples;
    }
    [[nodiscard]] const Dip* dipAt(Nanos time) const {
        const UtilisationLine* line = curveAt(time);
        return line != nullptr ? line->dipAt(time) : nullptr;
    }
    /// The tracks whose intervals it draws.
    [[nodiscard]] std::vector<std::size_t> tracks() const {
        return kind == Kind::Track ? std::vector{track}
                                   : (kind == Kind::Gpu ? streams : std::vector<std::size_t>());
    }
};

/// Each run's name, then for each rank its steps, utilisation, phases, host threads and GPU streams.
/// With `gpusOnly`, the first rank's steps, the mean utilisation and one row for each GPU.
std::vector<TimelineRow> layOutTimeline(const std::vector<PlacedRun>& runs, const TimelineFilter& filter);

} // namespace stepscope::ui
