#pragma once

#include "core/analysis/summary.h"

#include <cmath>

// Heuristics, fitted to the scripts in tests/causes: how much of a measured cost its fix wins back.
namespace stepscope::findings {

struct Evidence;

enum class Cost {
    Stall,
    ReportedEvaluation,
    DataWait,
    Upload,
    Housekeeping,
    IdleAfterSync,
    HostCode,
    Launches,
    Recomputation,
    SharedGpu,
    SharedCore,
    SharedThreadPool,
    DataParallel,
    Collectives,
    RepeatedReductions,
    AnomalyDetection,
    BlockingLaunches,
    ComputeOnCpu,
    UnusedDevices,
    AllocatorChurn,
    FullMemory,
    Padding,
    Recompiling,
    Slowdown,
    Straggler,
    Oversubscription,
    Throttling
};

/// `measured` is the least and the most that the cost may be. No fix saves all of `affected`.
Range predictSaving(const Evidence& evidence, Cost cost, Range measured, double affected = HUGE_VAL);

inline Range predictSaving(const Evidence& evidence, Cost cost, double measured) {
    return predictSaving(evidence, cost, {measured, measured});
}

/// `peakRatio` is a GPU's peak at the better precision over that at the current one, or 1 without a fast
/// path.
Range predictPrecisionSaving(const Evidence& evidence, std::optional<double> matrixTime, double peakRatio);

} // namespace stepscope::findings
