#pragma once

#include <optional>
#include <string>
#include <vector>

// The rows and columns of nvidia-smi's CSV and dmon logs, in the forms that scripts and spreadsheets leave.
namespace stepscope {

enum class GpuLogColumn {
    Time,
    Date,
    Index,
    Name,
    Uuid,
    Utilisation,
    Memory,
    MemoryTotal,
    Power,
    SmClock,
    MemoryClock,
    Throttle,
    Ignored
};

struct GpuLogLayout {
    char separator = ','; ///< A blank for dmon's aligned columns.
    std::vector<GpuLogColumn> columns;
    bool guessed = false; ///< From values and positions, for lack of a header.

    [[nodiscard]] bool has(GpuLogColumn column) const;
};

std::vector<std::string> splitCells(std::string_view line, char separator);

/// The number that starts a cell such as "117,12 W". Empty for "[N/A]" or "-".
std::optional<double> cellNumber(std::string_view cell);

/// Empty unless the line is a header that names GPU utilisation.
std::optional<GpuLogLayout> layoutFromHeader(std::string_view line);

/// From the first header in the text, else from the look of its rows. Empty where it is no GPU log.
std::optional<GpuLogLayout> findGpuLogLayout(std::string_view start);

} // namespace stepscope
