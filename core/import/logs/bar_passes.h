#pragma once

#include "core/import/logs/bar_drawing.h"
#include "core/import/logs/wording.h"

#include <map>
#include <vector>

namespace stepscope::logs {

struct BarPoint {
    double done = 0;
    double elapsed = 0;
    std::optional<double> pace;
    std::size_t line = 0;
    bool timed = true;
};

/// One bar from its first drawing to its last: an epoch, an evaluation, or a whole run.
struct BarPass {
    std::string label;
    std::string pattern; ///< The label without its numbers.
    std::string unit;
    double total = 0;
    std::size_t firstLine = 0;
    Wording heading;            ///< Of the line above.
    bool showsTraining = false; ///< Beside it stood a loss, or something else that only training has.
    double clockStart = 0;      ///< Older versions of Lightning keep the clock running from epoch to epoch.
    bool byTrainer = false;     ///< Trainer printed its records meanwhile.
    std::size_t advances = 0;
    BarPoint start; ///< The last drawing with no time on the clock and no rate.
    BarPoint first; ///< The first with progress.
    BarPoint early; ///< A few seconds after that.
    BarPoint last;  ///< When it reached its highest count.

    [[nodiscard]] bool finished() const;
    /// The count that it was resumed from, or 0.
    [[nodiscard]] double resumedAt() const;
    [[nodiscard]] double steps() const;
    [[nodiscard]] double seconds() const;
};

/// Follows every bar of a log from drawing to drawing.
class BarFollower {
public:
    /// Returns the index of the drawing's pass.
    std::size_t add(const BarDrawing& bar, std::size_t line, std::string_view heading);

    std::vector<BarPass> passes; ///< In the order of their starts.

private:
    struct Track {
        std::size_t current = 0;
        std::optional<std::size_t> previous;
    };

    [[nodiscard]] bool isLateRank(const Track& track, const BarDrawing& bar) const;
    [[nodiscard]] std::optional<std::size_t> relabelled(const BarDrawing& bar) const;

    std::map<std::pair<double, std::string>, Track> tracks_; ///< By total and pattern.
    std::map<double, std::size_t> latestOfTotal_;
};

} // namespace stepscope::logs
