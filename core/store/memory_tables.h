#pragma once

#include "core/run/memory_profile.h"
#include "core/store/database.h"

namespace stepscope {

void writeMemoryTables(const Database& database, const MemoryProfile& memory);
/// Version 1 lacks them.
MemoryProfile readMemoryTables(const Database& database);

} // namespace stepscope
