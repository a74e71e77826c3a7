#pragma once

#include "core/analysis/summary.h"

#include <cmath>

// Heuristics, fitted to the scripts in tests/causes: how much of a measured cost its fix wins back.
namespace stepscope::findings {

struct Evidence;

struct SavingRule {
    Range share;                ///< Of the measured cost.
    bool refillsCaches = false; ///< On a CPU, the work after a pause also finds its caches cold.
};

namespace costs {
inline constexpr SavingRule stall{{0.6, 1}, true};
inline constexpr SavingRule reportedEvaluation{{0.6, 1}};
inline constexpr SavingRule dataWait{{0.5, 1}, true};
inline constexpr SavingRule upload{{0.5, 1}};
inline constexpr SavingRule housekeeping{{0.5, 1}, true};
inline constexpr SavingRule idleAfterSync{{0.3, 1}};
inline constexpr SavingRule hostCode{{0.5, 1}};
inline constexpr SavingRule hotSpot{{0.5, 1}, true};
inline constexpr SavingRule attentionScores{
    {0.6, 1.3}}; // The products that write and read them get faster too.
inline constexpr SavingRule loopOverParameters{{0.5, 0.9}};
inline constexpr SavingRule foreachOptimizer{{0.35, 0.8}};
inline constexpr SavingRule graphBreaks{{0.3, 1}};
inline constexpr SavingRule launches{{0.3, 0.9}};
inline constexpr SavingRule recomputation{{0.5, 1.5}}; // Its hooks can cost 50% on top of the repeat.
inline constexpr SavingRule sharedGpu{{0.5, 1.2}};
inline constexpr SavingRule sharedCore{{0.6, 1.2}};
inline constexpr SavingRule sharedThreadPool{{0.6, 2}}; // A pool moves at the pace of its slowest thread.
inline constexpr SavingRule dataParallel{{0.4, 1}};
inline constexpr SavingRule collectives{{0.2, 1}, true};
inline constexpr SavingRule repeatedReductions{{0.5, 1}, true};
inline constexpr SavingRule anomalyDetection{{0.2, 0.85}};
inline constexpr SavingRule blockingLaunches{{0.3, 1}};
inline constexpr SavingRule computeOnCpu{{0.7, 0.98}};
inline constexpr SavingRule unusedDevices{{0.5, 1}};
inline constexpr SavingRule allocatorChurn{{0.5, 1}};
inline constexpr SavingRule fullMemory{{0, 1}};
inline constexpr SavingRule padding{{0.6, 1}};
inline constexpr SavingRule recompiling{{0.7, 1}, true};
inline constexpr SavingRule slowdown{{0.7, 1.7}};
inline constexpr SavingRule straggler{{0.5, 1}, true};
inline constexpr SavingRule oversubscription{{0.2, 1}};
inline constexpr SavingRule throttling{{0.5, 1}};
} // namespace costs

/// `measured` is the minimum and maximum of the cost. No fix saves all of `affected`.
Range predictSaving(const Evidence& evidence, const SavingRule& rule, Range measured,
                    double affected = HUGE_VAL);

inline Range predictSaving(const Evidence& evidence, const SavingRule& rule, double measured) {
    return predictSaving(evidence, rule, {measured, measured});
}

/// `peakRatio` is a GPU's peak at the better precision over that at the current one, or 1 without a fast
/// path.
Range predictPrecisionSaving(const Evidence& evidence, std::optional<double> matrixTime, double peakRatio);

} // namespace stepscope::findings
