#pragma once

#include "core/report/run_rows.h"

namespace stepscope {

/// As inline SVG, with the data reduced to a size that does not depend on the runs' length.
std::string htmlRows(const RunRows& rows);
std::string htmlBars(const BarData& bars);

} // namespace stepscope
