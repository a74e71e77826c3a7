#pragma once

#include "core/import/gpu_log_cells.h"

#include <string>

// The columns of nvidia-smi's CSV and dmon logs, in the forms that scripts and spreadsheets leave.
namespace stepscope {

enum class GpuLogField {
    Time,
    Elapsed, ///< A plain number, from any origin.
    Date,
    Index,
    Name,
    Uuid,
    BusId,
    Serial,
    Host,
    Process,
    Utilisation,
    Memory,
    MemoryTotal,
    Power,
    SmClock,
    MemoryClock,
    Throttle,
    Ignored
};

struct GpuLogColumn {
    GpuLogField field = GpuLogField::Ignored;
    std::string name;
    LogUnit unit;             ///< From the header. A cell's own comes first.
    std::optional<int> gpu;   ///< Where a row has columns for each GPU.
    bool hasDecimals = false; ///< Some cell has a point or comma that cannot part thousands.
};

struct GpuLogLayout {
    char separator = ','; ///< A blank for dmon's aligned columns.
    std::vector<GpuLogColumn> columns;
    bool guessed = false; ///< From values and positions, for lack of a header.

    /// The first column of that field which is the GPU's own or common to all, or null.
    [[nodiscard]] const GpuLogColumn* find(GpuLogField field, std::optional<int> gpu = {}) const;
    [[nodiscard]] bool has(GpuLogField field) const;
    /// Keeps a time or a size whole that has an unquoted comma in it.
    [[nodiscard]] LogCells cellsOf(std::string_view line) const;
};

/// Empty unless the line is a header that names GPU utilisation.
std::optional<GpuLogLayout> layoutFromHeader(std::string_view line);

/// From the first header in the lines, else from the look of their rows. Empty where it is no GPU log.
std::optional<GpuLogLayout> findGpuLogLayout(std::vector<std::string_view> lines);

/// The time in a line that holds nothing else, as `date` prints it before each sample. Empty for other lines.
std::string_view loneTimestamp(std::string_view line);

} // namespace stepscope
