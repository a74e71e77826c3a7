#pragma once

#include "ui/charts/timeline_rows.h"

#include <QPainter>

// How busy a GPU is, as the timeline draws it: height stands for the busy share of each column of pixels.
namespace stepscope::ui {

struct LoadColumn {
    float share = 0; ///< NaN where it is not known.
    QRgb colour = 0;
};

/// Whether the stretch has too many of the tracks' intervals to draw one by one.
bool isTooDense(TimelineReader& reader, const std::vector<std::size_t>& tracks, Span span);

/// Of all the tracks, by start.
std::vector<Interval> mergedIntervals(TimelineReader& reader, const std::vector<std::size_t>& tracks,
                                      Span span);

std::vector<LoadColumn> loadColumns(const Coverage& coverage, Span span, int count, QRgb colour);

/// Stretches the columns over the area. Any work at all stays visible.
void paintLoad(QPainter& painter, const QRectF& area, const std::vector<LoadColumn>& columns);

/// Washes each dip of the row's curve with the colour of its cause.
void paintDips(QPainter& painter, const TimelineRow& row, const QRect& area, Span span);
QColor dipColour(IdleCause cause);

/// The overview's curve, and a finer one once its points are wide apart.
void paintUtilisation(QPainter& painter, const PlacedRun& run, const TimelineRow& row, const QRect& area,
                      Span span);

} // namespace stepscope::ui
