#pragma once

#include "core/import/progress.h"
#include "core/trace/trace.h"

#include <filesystem>

namespace stepscope {

/// From the start of a file's text.
bool looksLikeChromeTrace(std::string_view start);

/// Reads a trace of the PyTorch profiler, in any schema, or of JAX and XLA. Times are Unix nanoseconds where
/// the file has them. Stepscope's own export gives a trace for each rank. Throws Error.
std::vector<Trace> readChromeTraces(const std::filesystem::path& path, const ImportProgress& progress = {});

/// For a file of one process.
Trace readChromeTrace(const std::filesystem::path& path, const ImportProgress& progress = {});

} // namespace stepscope
