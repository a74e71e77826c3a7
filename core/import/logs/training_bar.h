#pragma once

#include "core/import/logs/bar_passes.h"

#include <filesystem>
#include <set>

namespace stepscope::logs {

/// The passes of one loop, over all epochs and restarts.
struct BarSeries {
    std::vector<const BarPass*> passes;
    double steps = 0;
    double seconds = 0;
    Wording wording;
    int evidence = 0;      ///< That it is the training loop. Negative for other work.
    bool encloses = false; ///< Each of its steps is a whole pass of another bar.

    [[nodiscard]] const BarPass& lastPass() const { return *passes.back(); }
    /// As in `the bar "train" of 50 steps`.
    [[nodiscard]] std::string name() const;
};

/// The loops that a log's bars belong to, in the order of their starts. `confirmed` holds the passes that
/// agree with a summary of Trainer's.
std::vector<BarSeries> seriesOf(const std::vector<BarPass>& passes,
                                const std::set<const BarPass*>& confirmed);

/// The one that `wanted` names by its number or label, or else the one that the evidence favours. Throws an
/// Error that lists them all if there is no such one.
const BarSeries& trainingBar(const std::vector<BarSeries>& series, std::string_view wanted,
                             const std::filesystem::path& log);

/// Those besides `chosen` that might be taken for training, with their numbers. Empty without any.
std::string otherCandidates(const std::vector<BarSeries>& series, const BarSeries& chosen);

} // namespace stepscope::logs
