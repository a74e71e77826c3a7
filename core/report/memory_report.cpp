#include "core/report/memory_report.h"
#include "core/base/units.h"

namespace stepscope {
namespace {

Json holdersJson(const std::vector<MemoryHolder>& holders) {
    Json all = Json::array();
    for (const auto& [role, module, line, bytes] : holders) {
        all.push_back({{"role", keyOf(role)},
                       {"module", textOrNull(module)},
                       {"file", textOrNull(line.file)},
                       {"line", line.file.empty() ? Json() : Json(line.line)},
                       {"function", textOrNull(line.function)},
                       {"bytes", std::llround(bytes)}});
    }
    return all;
}

Json bytesJson(std::optional<double> bytes) {
    return bytes ? Json(std::llround(*bytes)) : Json();
}

} // namespace

Json memoryJson(const Analysis& analysis) {
    const MemoryFigures& memory = analysis.summary.memory;
    if (!memory.atPeak) {
        return nullptr;
    }
    Json atPeak;
    for (const MemoryRole role : allOf<MemoryRole>()) {
        atPeak[std::string(keyOf(role))] = bytesJson((*memory.atPeak)[role]);
    }
    return {{"at_peak_bytes", atPeak},
            {"peak_bytes", bytesJson(memory.atPeak->sum())},
            {"named_share", memory.namedShare},
            {"reserved_bytes", bytesJson(memory.reserved)},
            {"outside_bytes", bytesJson(memory.outside)},
            {"capacity_bytes", bytesJson(memory.capacity)},
            {"largest_batch", orNull(memory.largestBatch)},
            {"holders", holdersJson(analysis.run.memory.atPeak)},
            {"growth_per_step", holdersJson(analysis.run.memory.growth)}};
}

TextTable memoryTable(const Analyses& runs) {
    TextTable table = tableOfRuns("At the peak", runs, true);
    const auto addRow = [&](std::string_view label,
                            const std::function<std::optional<std::string>(const MemoryFigures&)>& textOf) {
        std::vector<std::string> row{std::string(label)};
        for (const Analysis* run : runs) {
            row.push_back((run->summary.memory.atPeak ? textOf(run->summary.memory) : std::nullopt)
                              .value_or(notMeasured));
        }
        if (std::ranges::count(row, notMeasured) < std::ssize(runs)) {
            table.rows.push_back(std::move(row));
        }
    };
    const auto inBytes = [](std::optional<double> bytes) {
        return bytes ? std::optional(formatBytes(*bytes)) : std::nullopt;
    };
    for (const MemoryRole role : allOf<MemoryRole>()) {
        addRow(labelOf(role), [role](const MemoryFigures& memory) {
            return formatBytes(memory.atPeak.value_or(BytesByRole())[role]);
        });
    }
    addRow("All tensors", [](const MemoryFigures& memory) {
        return formatBytes(memory.atPeak.value_or(BytesByRole()).sum());
    });
    addRow("Reserved by the allocator",
           [&](const MemoryFigures& memory) { return inBytes(memory.reserved); });
    addRow("Outside PyTorch", [&](const MemoryFigures& memory) { return inBytes(memory.outside); });
    addRow("Capacity", [&](const MemoryFigures& memory) { return inBytes(memory.capacity); });
    addRow("Largest batch, predicted", [](const MemoryFigures& memory) {
        return memory.largestBatch ? std::optional(formatCount(*memory.largestBatch)) : std::nullopt;
    });
    return table;
}

TextTable holderTable(const Analysis& run, std::size_t limit) {
    TextTable table{{"Held by", "As", "Size"}};
    const std::vector<MemoryHolder>& holders = run.run.memory.atPeak;
    for (const MemoryHolder& holder : std::span(holders).first(std::min(limit, holders.size()))) {
        const std::string line = holder.line.file.empty() ? "" : fileAndLine(holder.line);
        const std::string place =
            holder.module.empty() || line.empty() ? holder.module + line : holder.module + " at " + line;
        table.rows.push_back({place.empty() ? "(no module or line)" : place, std::string(keyOf(holder.role)),
                              formatBytes(holder.bytes)});
    }
    return table;
}

/// Each takes the colour of the phase that makes it.
Ink inkOf(MemoryRole role) {
    constexpr EnumArray<MemoryRole, Phase> phases{
        {Phase::Transfer, Phase::Backward, Phase::Optimizer, Phase::Forward, Phase::Other}};
    return {phases[role]};
}

} // namespace stepscope
