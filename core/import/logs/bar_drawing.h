#pragma once

#include <functional>
#include <optional>
#include <string_view>

namespace stepscope::logs {

/// One drawing of a progress bar. The views point into its line.
struct BarDrawing {
    std::string_view label;
    std::string_view unit;
    std::string_view postfix;
    double done = 0;
    double total = 0;           ///< 0 for a bar without one.
    double elapsed = 0;         ///< Cut to whole seconds by most bars.
    std::optional<double> pace; ///< Seconds an item, as drawn. Mostly a mean over the last few.
    bool timed = true; ///< False where `elapsed` is worked out from the time left, and so goes up and down.
};

/// Finds the bars of tqdm, Trainer in a notebook, rich, Keras and Ultralytics. A line holds several where its
/// carriage returns were lost.
void forEachDrawing(std::string_view line, const std::function<void(const BarDrawing&)>& visit);

} // namespace stepscope::logs
