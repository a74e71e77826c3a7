#pragma once

#include "core/run/run.h"

namespace stepscope {

/// nvidia-smi prints a row for each GPU in turn, whether or not a column says which.
struct GpuTurns {
    int gpus = 1;
    std::vector<int> places; ///< Each row's GPU, from 0. May be empty for one GPU.
    bool certain = true;     ///< False where several GPUs that behave alike would look the same.
};

/// From the headings between rows (`followsHeading` is by row, or empty), else their times, else their
/// values.
GpuTurns findTurns(const std::vector<GpuSample*>& rows, bool timed, const std::vector<bool>& followsHeading);

} // namespace stepscope
