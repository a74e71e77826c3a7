#pragma once

#include "core/run/run.h"

#include <filesystem>

// Logs of nvidia-smi, as CSV or from dmon. Both functions throw Error.
namespace stepscope {

bool looksLikeGpuLog(std::string_view start);

/// A run of samples alone.
Capture readGpuLog(const std::filesystem::path& path);

/// Adds a log's samples to a run that it overlaps in time. A log has no time zone, so this allows for any.
void attachGpuLog(Run& run, const std::filesystem::path& path);

} // namespace stepscope
