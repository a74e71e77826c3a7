#pragma once

#include "core/report/run_rows.h"
#include "core/report/ticks.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

namespace stepscope::ui {

/// The main value under the crosshair; empty where there is none.
QString readoutAt(const SeriesData& data, double x);
/// All that is known at x, as rich text. A dip within `slack` of it counts.
QString detailsAt(const SeriesData& data, double x, double slack = 0);
QString detailsOf(const KernelStack& stack);
/// "Waiting for data: 60.0 ms at 0%. The host was in DataLoader.next."
QString describeDip(const Band& band);

} // namespace stepscope::ui
