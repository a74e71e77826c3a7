#pragma once

#include "core/report/series.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

namespace stepscope::ui {

QString formatValue(double value, Unit unit);

/// The main value under the crosshair; empty where there is none.
QString readoutAt(const SeriesData& data, double x);
/// All that is known at x, as rich text.
QString detailsAt(const SeriesData& data, double x);

} // namespace stepscope::ui
