#pragma once

#include "core/run/run.h"

#include <filesystem>

namespace stepscope::cli {

/// After a run: its verdict, speed and main findings, and where it was saved. Goes to standard error.
void printRunSummary(Run run, const std::filesystem::path& savedAt);

} // namespace stepscope::cli
