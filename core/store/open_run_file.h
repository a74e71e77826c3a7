#pragma once

#include "core/run/timeline.h"
#include "core/store/database.h"

namespace stepscope {

/// Refuses, by its first bytes and before SQLite touches it, any file but a run file of a known version.
Database openRunFile(const std::filesystem::path& path, Database::Access access = Database::Access::Read);

/// Reads the three columns bins_start_ns, bin_ns and bins.
Coverage readCoverage(const Database& database, Statement& row);

} // namespace stepscope
