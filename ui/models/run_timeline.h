#pragma once

#include "core/analysis/operator_attribution.h"
#include "core/report/run_set.h"
#include "core/store/timeline_reader.h"
#include "ui/models/background.h"
#include "ui/models/text.h"

namespace stepscope::ui {

/// One run's intervals, ready to draw. It may be made on one thread and then used on another.
class RunTimeline {
public:
    explicit RunTimeline(std::shared_ptr<const LoadedRun> loaded);

    [[nodiscard]] const std::shared_ptr<const LoadedRun>& loaded() const { return loaded_; }
    [[nodiscard]] const Run& run() const { return loaded_->analysis.run; }
    [[nodiscard]] TimelineReader& reader() { return reader_; }
    [[nodiscard]] const std::vector<TrackInfo>& tracks() const { return reader_.tracks(); }
    [[nodiscard]] std::vector<int> ranks() const;
    /// Those that any step has.
    [[nodiscard]] const std::vector<Phase>& phases() const { return phases_; }

    /// The maximum number of overlapping intervals, estimated from the start of the track.
    [[nodiscard]] int depth(std::size_t track) const { return depths_[track]; }
    [[nodiscard]] Span extent() const { return extent_; }
    /// Where kernels or operators were captured; the first steps where none were.
    [[nodiscard]] Span window() const { return window_; }
    /// Zero on the shared axis: the overview's, moved on by `stepOffset` steps.
    [[nodiscard]] Nanos origin(int stepOffset) const;

    [[nodiscard]] const std::string& name(std::uint32_t index) const { return reader_.names()[index]; }
    [[nodiscard]] std::optional<KernelCategory> category(std::uint32_t name) const {
        return categories_[name];
    }
    [[nodiscard]] QString shortName(TrackKind kind, std::uint32_t name) const;
    /// For each name, whether it is this one.
    [[nodiscard]] std::vector<bool> namesEqualTo(const std::string& name) const;
    /// For each name, whether it holds the text, in any letter case.
    [[nodiscard]] std::vector<bool> namesWith(const QString& text) const;

private:
    void measureTracks();

    std::shared_ptr<const LoadedRun> loaded_;
    TimelineReader reader_;
    std::vector<int> depths_;
    std::vector<Phase> phases_;
    std::vector<std::optional<KernelCategory>> categories_;
    Span extent_;
    Span window_;
};

/// A rank's curves from one source: one for each of its GPUs.
std::vector<const UtilisationLine*> curvesOf(const LoadedRun& run, UtilisationSource source, int rank);

/// A stretch in which the track has about `count` intervals.
Nanos durationOfIntervals(const TrackInfo& track, std::int64_t count);

/// The topmost free lane for each interval, so that nested and overlapping ones all show.
std::vector<int> lanesOf(const std::vector<Interval>& intervals);

} // namespace stepscope::ui
