#pragma once

#include "ui/charts/timeline_rows.h"

// What the timeline says, as rich text.
namespace stepscope::ui {

/// An interval's name, length, step and inputs.
QString describeInterval(const RunTimeline& timeline, const TrackInterval& item);

/// A row's utilisation at a time, and the cause of a dip there. Empty where it is not known.
QString describeLoad(const TimelineRow& row, Nanos time);

/// Every colour of the rows, under what it stands for: phases, kernels and the causes of dips.
QString timelineLegend(const std::vector<PlacedRun>& runs, const std::vector<TimelineRow>& rows);

} // namespace stepscope::ui
