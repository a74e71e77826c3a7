#pragma once

#include "core/base/time.h"

#include <optional>
#include <string_view>

namespace stepscope {

/// How to read a date such as 04/03/26. Usual is month first with slashes, where that is possible, and
/// otherwise day first.
enum class DateOrder { Usual, MonthFirst, DayFirst, YearFirst };

/// Unix nanoseconds from a log's time: a Unix time in seconds or a smaller unit, or a date and a time as
/// nvidia-smi, ISO 8601, `date` or a spreadsheet writes them. A time without an offset is read as UTC, one
/// without a date counts from midnight, and a date without a year is in 1972.
std::optional<Nanos> parseTimestamp(std::string_view text, DateOrder order = DateOrder::Usual);

/// Whether the order matters to parseTimestamp.
bool dependsOnDateOrder(std::string_view text);

} // namespace stepscope
