#include "core/store/memory_tables.h"
#include "core/base/secrets.h"

#include <algorithm>

namespace stepscope {

void writeMemoryTables(const Database& database, const MemoryProfile& memory) {
    Statement holders = database.inserter("memory_holders");
    for (const auto& [kind, rows] : {std::pair{"peak", &memory.atPeak}, {"growth", &memory.growth}}) {
        for (const auto& [role, module, line, bytes] : *rows) {
            holders.run(std::string_view(kind), role, maskSecrets(module), maskSecrets(line.file), line.line,
                        maskSecrets(line.function), bytes);
        }
    }
    Statement curve = database.inserter("memory_curve");
    for (const MemoryPoint& point : memory.curve) {
        curve.run(point.time, point.phase, point.bytes);
    }
    Statement demands = database.inserter("memory_demands");
    for (const MemoryDemand& demand : memory.demands) {
        demands.run(demand.fixed, demand.linear, demand.quadratic);
    }
}

MemoryProfile readMemoryTables(const Database& database) {
    MemoryProfile memory;
    if (!database.hasTable("memory_holders")) {
        return memory;
    }
    const auto requireSizes = [&](const auto& sizes) {
        if (!std::ranges::all_of(sizes, [](double bytes) { return bytes >= 0 && bytes < 1e24; })) {
            database.failAsDamaged("its memory profile holds an impossible size");
        }
    };
    for (Statement row =
             database.query("SELECT kind, role, module, file, line, function, bytes FROM memory_holders");
         row.next();) {
        auto& [role, module, line, bytes] =
            (row.column<std::string>() == "growth" ? memory.growth : memory.atPeak).emplace_back();
        row.read(role, module, line.file, line.line, line.function, bytes);
        requireSizes(std::array{bytes});
    }
    for (Statement row = database.query("SELECT time_ns, phase, parameters, gradients, optimizer, "
                                        "activations, other FROM memory_curve ORDER BY time_ns");
         row.next();) {
        MemoryPoint& point = memory.curve.emplace_back();
        row.read(point.time, point.phase, point.bytes);
        requireSizes(point.bytes.values);
    }
    for (Statement row = database.query("SELECT fixed, linear, quadratic FROM memory_demands"); row.next();) {
        auto& [fixed, linear, quadratic] = memory.demands.emplace_back();
        row.read(fixed, linear, quadratic);
        requireSizes(std::array{fixed, linear, quadratic});
    }
    return memory;
}

} // namespace stepscope
