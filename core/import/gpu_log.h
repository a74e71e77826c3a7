#pragma once

#include "core/run/run.h"

#include <filesystem>

// Logs of nvidia-smi, as CSV, from dmon or as its default table. The readers throw Error.
namespace stepscope {

bool looksLikeGpuLog(std::string_view start);
/// The default table printed once, which says nothing of a run.
bool looksLikeGpuSnapshot(std::string_view start);

/// A run of samples alone.
Capture readGpuLog(const std::filesystem::path& path);

/// Adds a log's samples to a run that it overlaps in time. A log has no time zone, so this allows for any.
void attachGpuLog(Run& run, const std::filesystem::path& path);

} // namespace stepscope
