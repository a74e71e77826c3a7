#pragma once

#include "core/report/series.h"

namespace stepscope {

/// Safe as content and within double quotes. Cut at `limit` characters.
std::string htmlText(std::string_view text, std::size_t limit = 300);

std::string cssColour(const Ink& ink);
std::string htmlSwatch(const Ink& ink);
std::string htmlLegend(const std::vector<LegendEntry>& legend);

} // namespace stepscope
