#pragma once

#include "core/run/run.h"

#include <filesystem>

namespace stepscope {

/// One run from the run files that each machine of a job recorded. Throws Error where they share a rank.
Capture mergeRunFiles(const std::vector<std::filesystem::path>& files);

} // namespace stepscope
