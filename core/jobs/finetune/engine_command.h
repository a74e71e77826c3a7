#pragma once

#include "core/jobs/finetune/preparation.h"

namespace stepscope {

/// The process that trains a prepared job. Throws Error where that engine is not installed.
ChildCommand engineCommand(const PreparedJob& job);

/// Throws Error where it was not built.
std::filesystem::path requireWorker();

} // namespace stepscope
