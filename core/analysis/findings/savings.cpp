#include "core/analysis/findings/savings.h"

#include "core/analysis/findings/rule.h"

namespace stepscope::findings {
namespace {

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

Range predictSaving(const Evidence& evidence, const SavingRule& rule, Range measured, double affected) {
    constexpr double coldCacheShare = 0.2;
    double maxSaving = rule.share.high * measured.high;
    if (rule.refillsCaches && evidence.onCpu) {
        maxSaving += std::min(maxSaving / 2, coldCacheShare * (evidence.mean - maxSaving));
    }
    return {rule.share.low * measured.low, std::min(maxSaving, 0.95 * affected)};
}

Range predictPrecisionSaving(const Evidence& evidence, std::optional<double> matrixTime, double peakRatio) {
    const Precision current = evidence.run.precision().value_or(Precision::Fp32);
    const Range speedup = matrixSpeedup(evidence, current, peakRatio);
    const double passes = evidence.computeTime();
    const double leverage = evidence.deviceLeverage();
    // Without kernels, matrix work may be anything from most of the passes to all of them.
    const Range saving{matrixTime.value_or(0.7 * passes) * (1 - 1 / speedup.low) * leverage * leverage,
                       matrixTime.value_or(passes) * (1 - 1 / speedup.high) * leverage};
    // A CPU emulates 16-bit multiplies so slowly that they may take all of the passes' time.
    return {saving.low, evidence.onCpu && isHalf(current) ? passes : saving.high};
}

} // namespace stepscope::findings
