#include "ui/charts/timeline_search.h"

#include <algorithm>

namespace stepscope::ui {
namespace {

std::optional<TrackInterval> findNext(TimelineReader& reader, const SearchScope& scope, Nanos after,
                                      Task& task) {
    std::optional<TrackInterval> best;
    for (const std::size_t track : scope.tracks) {
        const TrackInfo& info = reader.tracks()[track];
        const Nanos stride = durationOfIntervals(info, 20'000);
        for (Nanos from = std::max(after, info.first); from <= (best ? best->interval.start : info.last);
             from += stride) {
            task.report(-1);
            const auto intervals = reader.intervals(track, from, from + stride);
            const auto match = std::ranges::find_if(intervals, [&](const Interval& interval) {
                return (scope.mayReachIn ? interval.end() : interval.start) > after &&
                       scope.wanted[interval.name];
            });
            if (match != intervals.end()) {
                if (!best || match->start < best->interval.start) {
                    best = {track, *match};
                }
                break;
            }
        }
    }
    return best;
}

} // namespace

std::vector<SearchScope> searchScopes(TimelineView& view, Nanos after) {
    std::vector<SearchScope> scopes;
    for (const PlacedRun& run : view.runs()) {
        scopes.push_back({run.timeline->loaded(), {}, run.matches, after});
    }
    for (const TimelineRow& row : view.rows()) {
        std::ranges::copy(row.tracks(), std::back_inserter(scopes[row.run].tracks));
    }
    return scopes;
}

std::optional<TimelinePick> searchRuns(const std::vector<SearchScope>& scopes, std::size_t first,
                                       Task& task) {
    for (std::size_t turn = 0; turn <= scopes.size(); ++turn) {
        const std::size_t run = (first + turn) % scopes.size();
        const SearchScope& scope = scopes[run];
        if (scope.tracks.empty() || std::ranges::count(scope.wanted, true) == 0) {
            continue;
        }
        TimelineReader reader(scope.loaded->path, scope.loaded->analysis.run);
        if (const auto found = findNext(reader, scope, turn == 0 ? scope.after : -timeLimit, task)) {
            return TimelinePick{run, *found, std::nullopt};
        }
    }
    return std::nullopt;
}

} // namespace stepscope::ui
