#pragma once

#include "core/import/import.h"
#include "core/import/trace/trace.h"

namespace stepscope {

/// From the start of a file's text.
bool looksLikeChromeTrace(std::string_view start);

/// Reads a trace of the PyTorch profiler, in any schema, or of JAX and XLA. Times are Unix nanoseconds where
/// the file has them. Throws Error.
Trace readChromeTrace(const std::filesystem::path& path, const ImportProgress& progress = {});

} // namespace stepscope
