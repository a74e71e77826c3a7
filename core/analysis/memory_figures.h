#pragma once

#include "core/run/run.h"

namespace stepscope {

/// Sizes are bytes on the first rank's training device.
struct MemoryFigures {
    std::optional<BytesByRole> atPeak;
    double namedShare = 0; ///< Of the peak: what has a role other than "other", a module or a line.
    std::optional<double> reserved;
    std::optional<double> outside; ///< The runtime, libraries and other processes.
    std::optional<double> capacity;
    std::optional<double> allowed; ///< What the process has limited its own allocator to.
    std::optional<std::int64_t> largestBatch;
    std::vector<MemoryDemand> demands; ///< For the longest input seen, and for evaluation.
    double toLongestInput = 1;         ///< That input, over the profiled step's.
    double margin = 0.06;              ///< The share of the device that is left for fragmentation.

    /// For these multiples of the batch and of the length.
    [[nodiscard]] double peakAt(double batch, double length) const;
    /// What tensors may take of a device of this size.
    [[nodiscard]] std::optional<double> roomIn(std::optional<double> deviceBytes) const;
};

MemoryFigures memoryFigures(const Run& run);

/// The elements of a step's largest input; 0 where unknown.
double largestInput(const Step& step);

} // namespace stepscope
