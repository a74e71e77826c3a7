#pragma once

#include "core/run/run.h"
#include "core/store/database.h"

// A run's code profile, its task graphs and its loader workers' samples.
namespace stepscope {

void writeCodeTables(const Database& database, const Run& run);
/// Version 1 lacks them.
void readCodeTables(const Database& database, Run& run);

} // namespace stepscope
