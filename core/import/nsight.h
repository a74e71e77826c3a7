#pragma once

#include "core/run/run.h"

#include <filesystem>

namespace stepscope {

/// Reads a SQLite export of Nsight Systems, with a rank for each process that used a GPU. Throws Error.
Capture readNsightExport(const std::filesystem::path& path);

} // namespace stepscope
