#pragma once

#include "core/run/phase.h"
#include "core/run/timeline.h"
#include "core/store/database.h"

namespace stepscope {

/// Refuses, by its first bytes and before SQLite touches it, any file but a run file of a known version.
Database openRunFile(const std::filesystem::path& path, Database::Access access = Database::Access::Read);

/// Throws Error where the file's blobs would take more memory than those of any real run of its size.
void checkUnpackedBytes(const Database& database, std::int64_t bytes);

/// Reads the three columns bins_start_ns, bin_ns and bins.
Coverage readCoverage(const Database& database, Statement& row);

/// The columns that hold a time for each Phase or each IdleCause. The last is that of Other.
template <typename Enum>
std::vector<std::string> timeColumns() {
    static_assert(allOf<Enum>().back() == Enum::Other);
    std::vector<std::string> columns;
    for (const Enum value : allOf<Enum>()) {
        columns.push_back((std::is_same_v<Enum, IdleCause> ? "idle_" : "") + std::string(keyOf(value)) +
                          "_ns");
    }
    return columns;
}

} // namespace stepscope
