#pragma once

#include "ui/charts/timeline_view.h"

namespace stepscope::ui {

/// What a search needs of one run, for use on another thread.
struct SearchScope {
    std::shared_ptr<const LoadedRun> loaded;
    std::vector<std::size_t> tracks;
    std::vector<bool> wanted;
    Nanos after = 0;
    bool mayReachIn = false; ///< Whether an interval that is under way at `after` counts.
};

/// For each run, the tracks that are shown and the names that match.
std::vector<SearchScope> searchScopes(TimelineView& view, Nanos after);

/// From `first` on, run after run, and round again to the start of `first`.
std::optional<TimelinePick> searchRuns(const std::vector<SearchScope>& scopes, std::size_t first, Task& task);

} // namespace stepscope::ui
