#pragma once

#include "core/analysis/findings/rule.h"

// Whether advice that needs memory can be followed. Sizes are bytes on one training device.
namespace stepscope::findings {

struct MemoryRoom {
    double capacity = 0;
    double peak = 0;  ///< The run's own.
    double taken = 0; ///< With the allocator's reserve, the runtime and other processes.

    /// What more tensors may take, leaving a margin.
    [[nodiscard]] double spare() const;
};

/// Empty where the peak or the capacity was not measured.
std::optional<MemoryRoom> memoryRoom(const Evidence& evidence);

/// What each device has in use, by whichever process, in all but its highest sample. Empty without samples.
std::vector<std::optional<double>> sampledMemory(const Run& run);
std::optional<double> sampledHostMemory(const Run& run);

/// The least that weights, gradients and the optimizer's state take in float32; 0 where unknown.
double float32StateBytes(const Run& run);

/// Empty where the measurements do not settle it.
std::optional<bool> twiceTheBatchFits(const Evidence& evidence);

} // namespace stepscope::findings
