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

QString acceleratorName(const Run& run) {
    return run.deviceKind() == DeviceKind::Xla ? "TPU" : "GPU";
}

/// A row for each of the rank's GPUs, or one for the CPU, with what is known of its load.
std::vector<TimelineRow> loadRows(const RunTimeline& timeline, int rank) {
    const LoadedRun& loaded = *timeline.loaded();
    if (loaded.utilisation.empty()) {
        return {};
    }
    const UtilisationSource source = loaded.utilisation.front().source;
    const std::vector<const UtilisationLine*> curves = curvesOf(loaded, source, rank);
    std::vector<TimelineRow> rows;
    for (const UtilisationLine* curve : curves) {
        TimelineRow& row = rows.emplace_back(
            TimelineRow{.kind = TimelineRow::Kind::Utilisation, .rank = rank, .curve = curve});
        const QString device = source == UtilisationSource::Cpu ? "CPU" : acceleratorName(timeline.run());
        row.label = device + (curves.size() > 1 ? QString(" %1").arg(curve->device) : "") + " utilisation";
        if (source != UtilisationSource::Kernels) {
            continue;
        }
        for (const std::size_t track : orderedTracks(timeline, rank, {})) {
            const TrackInfo& info = timeline.tracks()[track];
            if (info.kind == TrackKind::GpuStream && info.device.value_or(0) == curve->device) {
                row.streams.push_back(track);
            }
        }
        for (const GpuActivity& activity : timeline.run().gpuActivity) {
            row.activity =
                activity.rank == rank && activity.device == curve->device ? &activity : row.activity;
        }
        for (const UtilisationLine* samples : curvesOf(loaded, UtilisationSource::Nvml, rank)) {
            row.samples = samples->device == curve->device ? samples : row.samples;
        }
    }
    return rows;
}

class RowLayout {
public:
    RowLayout(std::vector<TimelineRow>& rows, const PlacedRun& run, std::size_t index,
              const TimelineFilter& filter)
        : rows_(rows), run_(run), timeline_(*run.timeline), index_(index), filter_(filter),
          ranks_(timeline_.ranks()), several_(ranks_.size() > 1) {
        std::erase_if(ranks_, [&](int rank) { return several_ && filter.rank && rank != *filter.rank; });
    }

    void addRun() {
        add({.kind = TimelineRow::Kind::RunName, .label = run_.label});
        if (filter_.gpusOnly && !timeline_.run().gpuActivity.empty() && !ranks_.empty()) {
            addGpus();
            return;
        }
        for (const int rank : ranks_) {
            addSteps(rank, several_ ? QString("Rank %1").arg(rank) : "Steps");
            for (TimelineRow& row : loadRows(timeline_, rank)) {
                add(std::move(row));
            }
            addTracks(rank, filter_.gpusOnly ? TimelineFilter{.operators = false} : filter_);
        }
    }

private:
    void add(TimelineRow row) {
        using Kind = TimelineRow::Kind;
        row.run = index_;
        row.top = rows_.empty() ? 0 : rows_.back().top + rows_.back().height + timelineRowGap;
        switch (row.kind) {
        case Kind::RunName: row.height = 26; break;
        case Kind::Utilisation: row.height = 34; break;
        case Kind::Gpu: row.height = 28; break;
        default: row.height = row.lanes * timelineLane + 2;
        }
        rows_.push_back(std::move(row));
    }

    void addSteps(int rank, const QString& label) {
        if (several_ || !stepsOfRank(timeline_.run(), rank).empty()) {
            add({.kind = TimelineRow::Kind::Steps, .rank = rank, .label = label});
        }
    }

    void addTracks(int rank, const TimelineFilter& filter) {
        std::map<TrackKind, int> seen;
        for (const std::size_t track : orderedTracks(timeline_, rank, filter)) {
            add(trackRow(run_, track, ++seen[timeline_.tracks()[track].kind]));
        }
    }

    void addGpus() {
        if (!timeline_.run().steps.empty()) {
            addSteps(ranks_.front(), several_ ? QString("Steps of rank %1").arg(ranks_.front()) : "Steps");
        }
        const std::vector<Utilisation>& views = timeline_.loaded()->utilisation;
        if (views.front().lines.size() > 1 && !(several_ && filter_.rank)) {
            const bool sampled = views.size() > 1 && views[1].source == UtilisationSource::Nvml;
            add({.kind = TimelineRow::Kind::Utilisation,
                 .rank = ranks_.front(),
                 .curve = &views.front().mean,
                 .samples = sampled ? &views[1].mean : nullptr,
                 .label = "Mean utilisation"});
        }
        const bool communicates =
            timeline_.loaded()->analysis.summary.categoryTimePerStep[KernelCategory::Collective] > 0;
        for (const int rank : ranks_) {
            for (TimelineRow& row : loadRows(timeline_, rank)) {
                row.kind = row.activity != nullptr ? TimelineRow::Kind::Gpu : row.kind;
                row.label = (several_ ? QString("Rank %1, ").arg(rank) : "") +
                            acceleratorName(timeline_.run()) + QString(" %1").arg(row.curve->device);
                row.lanes = communicates ? 2 : 1;
                row.expandable = true;
                add(std::move(row));
            }
            if (run_.openRanks.contains(rank)) {
                addTracks(rank, filter_);
            }
        }
    }

    std::vector<TimelineRow>& rows_;
    const PlacedRun& run_;
    const RunTimeline& timeline_;
    std::size_t index_;
    const TimelineFilter& filter_;
    std::vector<int> ranks_;
    bool several_;
};

} // namespace

std::vector<TimelineRow> layOutTimeline(const std::vector<PlacedRun>& runs, const TimelineFilter& filter) {
    std::vector<TimelineRow> rows;
    for (std::size_t index = 0; index < runs.size(); ++index) {
        RowLayout(rows, runs[index], index, filter).addRun();
    }
    return rows;
}

} // namespace stepscope::ui
