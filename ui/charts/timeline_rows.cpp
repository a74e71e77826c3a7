#include "ui/charts/timeline_rows.h"

#include "core/run/steps.h"

#include <algorithm>

namespace stepscope::ui {
namespace {

constexpr int timelineLane = 16;
constexpr int timelineRowGap = 4;

bool passes(const TimelineFilter& filter, const TrackInfo& track) {
    const bool host = track.kind == TrackKind::Operators || track.kind == TrackKind::Annotations;
    return track.count > 0 && (!host || filter.operators) &&
           (track.kind != TrackKind::Launches || filter.runtimeCalls);
}

std::vector<std::size_t> orderedTracks(const RunTimeline& timeline, int rank, const TimelineFilter& filter) {
    std::vector<std::size_t> chosen;
    for (std::size_t track = 0; track < timeline.tracks().size(); ++track) {
        if (timeline.tracks()[track].rank == rank && passes(filter, timeline.tracks()[track])) {
            chosen.push_back(track);
        }
    }
    std::ranges::stable_sort(chosen, {}, [&](std::size_t track) {
        const TrackInfo& info = timeline.tracks()[track];
        return std::tuple(info.kind, info.device,
                          info.kind == TrackKind::GpuStream ? -info.count : info.first);
    });
    return chosen;
}

TimelineRow trackRow(const PlacedRun& run, std::size_t track, int ordinal) {
    const TrackInfo& info = run.timeline->tracks()[track];
    TimelineRow row{.rank = info.rank, .track = track, .label = qt(labelOf(info.kind))};
    const int depth = run.timeline->depth(track);
    if (info.kind == TrackKind::GpuStream) {
        row.label = QString("GPU %1, %2").arg(info.device.value_or(0)).arg(qt(info.lane).toLower());
        row.lanes = std::min(depth, 6);
        return row;
    }
    if (ordinal > 1) {
        row.label += QString(", thread %1").arg(ordinal);
    }
    const int folded = info.kind == TrackKind::Operators ? 3 : 2;
    row.expandable = depth > folded;
    row.lanes = run.expanded.contains(track) ? depth : std::min(depth, folded);
    return row;
}

} // namespace

std::vector<TimelineRow> layOutTimeline(const std::vector<PlacedRun>& runs, const TimelineFilter& filter) {
    std::vector<TimelineRow> rows;
    for (std::size_t index = 0; index < runs.size(); ++index) {
        const auto add = [&](TimelineRow row) {
            row.run = index;
            row.top = rows.empty() ? 0 : rows.back().top + rows.back().height + timelineRowGap;
            row.height = row.kind == TimelineRow::Kind::RunName ? 26 : row.lanes * timelineLane + 2;
            rows.push_back(std::move(row));
        };
        const RunTimeline& timeline = *runs[index].timeline;
        add({.kind = TimelineRow::Kind::RunName, .label = qt(timeline.run().info.name)});
        const std::vector<int> ranks = timeline.ranks();
        for (const int rank : ranks) {
            if (filter.rank && rank != *filter.rank && ranks.size() > 1) {
                continue;
            }
            if (ranks.size() > 1 || !stepsOfRank(timeline.run(), rank).empty()) {
                add({.kind = TimelineRow::Kind::Steps,
                     .rank = rank,
                     .label = ranks.size() > 1 ? QString("Rank %1").arg(rank) : "Steps"});
            }
            std::map<TrackKind, int> seen;
            for (const std::size_t track : orderedTracks(timeline, rank, filter)) {
                add(trackRow(runs[index], track, ++seen[timeline.tracks()[track].kind]));
            }
        }
    }
    return rows;
}

} // namespace stepscope::ui
