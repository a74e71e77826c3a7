#include "core/analysis/findings/memory_headroom.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

/// The time that a faster precision acts on, where kernels showed it.
std::optional<double> matrixTime(const Evidence& evidence) {
    const EnumArray<KernelCategory, double>& times = evidence.summary.categoryTimePerStep;
    const double matrix =
        times[KernelCategory::Gemm] + times[KernelCategory::Conv] + times[KernelCategory::Attention];
    const bool usable = matrix > 0 && evidence.summary.capturedSteps > 0 &&
                        evidence.summary.kernelsAreOperators == evidence.onCpu;
    return usable ? std::optional(std::min(matrix, evidence.computeTime())) : std::nullopt;
}

std::string describeMatrixTime(const Evidence& evidence) {
    const auto time = matrixTime(evidence);
    return time ? fmt::format("Matrix multiplies, convolutions and attention take {} of a {} step.",
                              formatDuration(*time), formatDuration(evidence.mean))
                : fmt::format("The passes take {} of a {} step.", formatDuration(evidence.computeTime()),
                              formatDuration(evidence.mean));
}

/// float32 doubles 16-bit tensors, and autocast keeps a 16-bit copy of each weight but shrinks the
/// activations.
void allowForPrecisionsMemory(Finding& finding, const Evidence& evidence, Precision better) {
    const Precision current = evidence.run.precision().value_or(Precision::Fp32);
    const auto room = memoryRoom(evidence);
    if (!room || current == Precision::Fp64 || (isHalf(current) && better != Precision::Fp32)) {
        return;
    }
    const double freed =
        (1 - autocastActivationShare) * std::max(0.0, room->peak - float32StateBytes(evidence.run));
    const double extra = isHalf(current)
                             ? room->peak
                             : 2 * evidence.run.observedNumber(SettingKey::Parameters).value_or(0) - freed;
    if (extra <= room->spare()) {
        return;
    }
    if (isHalf(current) && float32StateBytes(evidence.run) > room->peak + room->spare()) {
        finding.severity = Severity::Hint;
        finding.edit = atMost(finding.edit);
        finding.fix = {
            .advice = fmt::format("Use a device that has {}: in float32 the model does not fit this one.",
                                  keyOf(current))};
        return;
    }
    std::ranges::copy(halvedBatch(evidence.run), std::back_inserter(finding.fix.changes));
    finding.fix.advice = fmt::format(
        "Halve the batch and double the accumulation with it: {} can need {} more memory, and {} is spare.",
        keyOf(better), formatBytes(extra), formatBytes(room->spare()));
}

Finding precisionFinding(const Evidence& evidence, Precision better, std::string summary) {
    const Edit edit = orElse([better](Scenario& scenario) { changes::precision(scenario, better); },
                             atMost(computeScaled(0)));
    const Range saving = evidence.savingOf(edit);
    Finding finding{.severity = severityOfShare(evidence.shareOf((saving.low + saving.high) / 2)),
                    .summary = std::move(summary),
                    .evidence = describeMatrixTime(evidence),
                    .fix = {{{SettingKey::Precision, std::string(keyOf(better))}}, Risk::Numerics},
                    .caution =
                        better == Precision::Fp32
                            ? "fp32 needs more memory."
                            : "Lower precision changes results slightly; check that the loss still tracks.",
                    .edit = edit,
                    .focus = {Focus::View::Kernels}};
    allowForPrecisionsMemory(finding, evidence, better);
    return finding;
}

Finding asHint(Finding finding, bool isMinor = true) {
    finding.severity = isMinor ? Severity::Hint : finding.severity;
    return finding;
}

RuleResult precisionOnCpu(const Evidence& evidence, Precision precision) {
    if (precision == Precision::Fp64) {
        return precisionFinding(evidence, Precision::Fp32,
                                "Matrix multiplies run in fp64, at about half the speed of fp32.");
    }
    if (!evidence.run.hasFact(FactKey::CpuFastPrecisions)) {
        return needsRecording("which precisions the CPU supports");
    }
    if (isHalf(precision) && !isFastOnCpu(evidence.run, precision)) {
        return precisionFinding(
            evidence, Precision::Fp32,
            fmt::format("This CPU has no hardware for {}, so it is far slower than fp32.", keyOf(precision)));
    }
    if (precision != Precision::Fp32 || !isFastOnCpu(evidence.run, Precision::Bf16)) {
        return NothingFound();
    }
    return asHint(precisionFinding(evidence, Precision::Bf16,
                                   "This CPU has hardware for bf16, which may be faster than fp32."));
}

RuleResult precisionOnGpu(const Evidence& evidence, Precision precision) {
    const Device* device = evidence.run.mainDevice();
    const std::string name = device != nullptr ? device->name : "";
    const auto plain = peakFlops(name, Precision::Fp32);
    if (!plain) {
        return precision == Precision::Fp32
                   ? RuleResult(NotMeasured{"The GPU is not in the device table.",
                                            "Add it to devices.json to have its precisions judged."})
                   : NothingFound();
    }
    const Precision best = peakFlops(name, Precision::Bf16)
                               ? Precision::Bf16
                               : (peakFlops(name, Precision::Fp16) ? Precision::Fp16 : Precision::Fp32);
    const auto current = peakFlops(name, precision);
    if (!current && best == Precision::Fp32 && precision != Precision::Tf32) {
        const std::string summary = fmt::format(
            "The {} has no fast path for {}, which gains nothing over fp32 there.", name, keyOf(precision));
        // Such cards multiply fp16 in fp32, and it still halves the memory.
        return asHint(precisionFinding(evidence, best, summary), precision == Precision::Fp16);
    }
    const double ratio = peakFlops(name, best).value_or(*plain) /
                         current.value_or(precision == Precision::Fp64 ? *plain / 2 : *plain);
    if (ratio < 1.9) {
        return NothingFound();
    }
    const std::string summary =
        fmt::format("Matrix multiplies run in {}, and the {} does {} up to {:.0f} times as fast.",
                    keyOf(precision), name, keyOf(best), ratio);
    // tf32 is on tensor cores already, and is what PyTorch gives convolutions by default.
    return asHint(precisionFinding(evidence, best, summary), precision == Precision::Tf32);
}

} // namespace

RuleResult slowPrecision(const Evidence& evidence) {
    const auto precision = evidence.run.precision();
    if (!precision || evidence.mean <= 0) {
        return needsRecording("the precision of its matrix multiplies during steps");
    }
    if (evidence.onCpu) {
        return precisionOnCpu(evidence, *precision);
    }
    // A TPU multiplies in bf16 whatever the tensors' type.
    return evidence.onGpu && precision != Precision::Fp8 ? precisionOnGpu(evidence, *precision)
                                                         : NothingFound();
}

} // namespace stepscope::findings
