#pragma once

#include "core/import/gpu_log_rows.h"
#include "core/import/gpu_log_table.h"

namespace stepscope {

/// Reads the lines of a CSV or dmon log into rows.
class GpuCsvReader {
public:
    GpuCsvReader(GpuLogLayout layout, GpuLogRows& rows);

    /// `isWhole` is false for a last line without its line break.
    void add(std::string_view line, bool isWhole);

private:
    void useLayout(GpuLogLayout layout);
    bool addHeading(std::string_view line);
    bool addRow(const LogCells& cells, std::optional<int> gpu);

    GpuLogLayout layout_;
    GpuLogRows& rows_;
    std::vector<std::optional<int>> gpus_; ///< Those that have columns of their own, or one without a number.
    std::string loneTime_;
    bool afterHeading_ = false;
    std::optional<std::size_t> shortestLastCell_;
};

} // namespace stepscope
