#pragma once

#include "core/run/run.h"

#include <filesystem>

namespace stepscope {

bool looksLikeMemorySnapshot(std::string_view start);

/// What torch.cuda.memory._dump_snapshot writes: a run with a memory profile and no steps. Throws Error.
Capture readMemorySnapshot(const std::filesystem::path& path);

} // namespace stepscope
