#pragma once

#include "core/base/time.h"

#include <optional>
#include <string_view>

namespace stepscope {

/// Unix nanoseconds from a log's time: Unix seconds or milliseconds, or a date and a time as nvidia-smi, ISO
/// 8601 or a spreadsheet writes them. A time without a zone is read as UTC, and one without a date counts
/// from midnight.
std::optional<Nanos> parseTimestamp(std::string_view text);

} // namespace stepscope
