#pragma once

#include "core/report/run_axis.h"
#include "ui/charts/timeline_rows.h"
#include "ui/models/theme.h"

#include <QHash>
#include <QPainter>
#include <QStaticText>

namespace stepscope::ui {

/// Phases are pale, so that no phase passes for a category of kernels.
QColor phaseColour(Phase phase);

/// Draws rows of the timeline. Each lane is composed as one line of pixels and then stretched, so a frame
/// costs the same whether ten intervals are in view or ten thousand.
class TimelinePainter {
public:
    /// Fills in what the row shows of `view`, and draws it in `area`.
    void paintRow(QPainter& painter, const PlacedRun& run, TimelineRow& row, const QRect& area, Range view);
    /// Call when the runs change.
    void forgetLabels() { labels_.clear(); }

private:
    struct Frame;

    static void paintCoverage(const Frame& frame);
    void paintHostIntervals(const Frame& frame);
    void paintKernels(const Frame& frame, int lane);
    void paintLabel(const Frame& frame, const Interval& interval, const QRectF& box, QRgb background);

    QHash<std::pair<quint64, int>, QStaticText> labels_;
};

} // namespace stepscope::ui
