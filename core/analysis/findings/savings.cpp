#include "core/analysis/findings/savings.h"

#include "core/analysis/findings/rule.h"

namespace stepscope::findings {
namespace {

struct SavingRule {
    Range share;
    bool refillsCaches = false; ///< On a CPU, the work after a pause also finds its caches cold.
};

SavingRule savingRuleOf(Cost cost) {
    switch (cost) {
    case Cost::Stall: return {{0.6, 1}, true};
    case Cost::ReportedEvaluation: return {{0.6, 1}};
    case Cost::DataWait: return {{0.5, 1}, true};
    case Cost::Upload: return {{0.5, 1}};
    case Cost::Housekeeping: return {{0.5, 1}, true};
    case Cost::IdleAfterSync: return {{0.3, 1}};
    case Cost::HostCode: return {{0.5, 1}};
    case Cost::Launches: return {{0.3, 0.9}};
    case Cost::Recomputation: return {{0.5, 1.5}}; // Its hooks cost up to half as much again.
    case Cost::SharedGpu: return {{0.5, 1.2}};
    case Cost::SharedCore: return {{0.6, 1.2}};
    case Cost::SharedThreadPool: return {{0.6, 2}}; // A pool moves at the pace of its slowest thread.
    case Cost::DataParallel: return {{0.4, 1}};
    case Cost::Collectives: return {{0.2, 1}, true};
    case Cost::RepeatedReductions: return {{0.5, 1}, true};
    case Cost::AnomalyDetection: return {{0.2, 0.85}};
    case Cost::BlockingLaunches: return {{0.3, 1}};
    case Cost::ComputeOnCpu: return {{0.7, 0.98}};
    case Cost::UnusedDevices: return {{0.5, 1}};
    case Cost::AllocatorChurn: return {{0.5, 1}};
    case Cost::FullMemory: return {{0, 1}};
    case Cost::Padding: return {{0.6, 1}};
    case Cost::Recompiling: return {{0.7, 1}, true};
    case Cost::Slowdown: return {{0.7, 1.7}};
    case Cost::Straggler: return {{0.5, 1}, true};
    case Cost::Oversubscription: return {{0.2, 1}};
    case Cost::Throttling: return {{0.5, 1}};
    }
    return {};
}

/// How many times faster matrix work becomes.
Range matrixSpeedup(const Evidence& evidence, Precision current, double peakRatio) {
    if (evidence.onCpu) {
        return current == Precision::Fp64 ? Range{1.4, 2.5} : (isHalf(current) ? Range{2, 50} : Range{1, 3});
    }
    if (peakRatio <= 1) {
        return {1, current == Precision::Fp16 ? 1.5 : 4};
    }
    return {std::max(1.2, peakRatio / 4), std::max(1.8, 0.7 * peakRatio)};
}

} // namespace

Range predictSaving(const Evidence& evidence, Cost cost, Range measured, double affected) {
    constexpr double coldCacheShare = 0.2;
    const auto [share, refillsCaches] = savingRuleOf(cost);
    double most = share.high * measured.high;
    if (refillsCaches && evidence.onCpu) {
        most += std::min(most / 2, coldCacheShare * (evidence.mean - most));
    }
    return {share.low * measured.low, std::min(most, 0.95 * affected)};
}

Range predictPrecisionSaving(const Evidence& evidence, std::optional<double> matrixTime, double peakRatio) {
    const Precision current = evidence.run.precision().value_or(Precision::Fp32);
    const Range speedup = matrixSpeedup(evidence, current, peakRatio);
    const double passes = evidence.computeTime();
    const double leverage = evidence.deviceLeverage();
    // Without kernels, matrix work may be anything from most of the passes to all of them.
    const Range saving{matrixTime.value_or(0.7 * passes) * (1 - 1 / speedup.low) * leverage * leverage,
                       matrixTime.value_or(passes) * (1 - 1 / speedup.high) * leverage};
    // Emulated multiplies dwarf all else in the passes.
    return {saving.low, evidence.onCpu && isHalf(current) ? passes : saving.high};
}

} // namespace stepscope::findings
