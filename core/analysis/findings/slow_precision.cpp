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

std::string howToSwitch(const Evidence& evidence, const std::string& precision) {
    if (precision == "fp32") {
        return evidence.pick(
            {.trainer = "Remove bf16 and fp16 from TrainingArguments, and load the model in float32.",
             .lightning = "Use Trainer(precision=\"32-true\").",
             .builtIn = "Run with --precision fp32.",
             .otherwise = "Remove autocast, and keep the model in float32."});
    }
    const bool brain = precision == "bf16";
    if (evidence.framework == "accelerate") {
        return fmt::format("Use Accelerator(mixed_precision=\"{}\").", precision);
    }
    return evidence.pick(
        {.trainer = fmt::format("Set TrainingArguments({}=True).", precision),
         .lightning = fmt::format("Use Trainer(precision=\"{}-mixed\").", brain ? "bf16" : "16"),
         .builtIn = fmt::format("Run with --precision {}.", precision),
         .otherwise = fmt::format("Run the forward pass inside torch.autocast(\"{}\", dtype=torch.{}){}.",
                                  evidence.onCpu ? "cpu" : "cuda", brain ? "bfloat16" : "float16",
                                  brain ? "" : ", with a GradScaler")});
}

/// float32 doubles 16-bit tensors, and autocast keeps a 16-bit copy of each weight.
void allowForPrecisionsMemory(Finding& finding, const Evidence& evidence, const std::string& better) {
    const std::string current = evidence.run.observedText("precision");
    const bool fromHalf = current == "fp16" || current == "bf16";
    const auto room = memoryRoom(evidence);
    if (!room || current == "fp64" || (fromHalf && better != "fp32")) {
        return;
    }
    const double extra = fromHalf ? room->peak : 2 * evidence.run.observedNumber("parameters").value_or(0);
    if (extra <= room->spare()) {
        return;
    }
    if (fromHalf && float32StateBytes(evidence.run) > room->peak + room->spare()) {
        finding.severity = Severity::Hint;
        finding.savingPerStep.low = 0;
        finding.fix =
            fmt::format("Use a device that has {}: in float32 the model does not fit this one.", current);
        return;
    }
    finding.fix +=
        fmt::format(" Halve the batch and double the accumulation with it: {} can need {} more memory, "
                    "and {} is spare.",
                    better, formatBytes(extra), formatBytes(room->spare()));
}

/// `gain` is how many times faster the matrix work becomes.
Finding precisionFinding(const Evidence& evidence, const std::string& better, Range gain,
                         std::string summary) {
    // Without kernels, matrix work may be anything from most of the passes to all of them.
    const auto time = matrixTime(evidence);
    const double leverage = evidence.deviceLeverage();
    const Range saving{time.value_or(0.7 * evidence.computeTime()) * (1 - 1 / gain.low) * leverage * leverage,
                       time.value_or(evidence.computeTime()) * (1 - 1 / gain.high) * leverage};
    Finding finding{.severity = severityOfShare(evidence.shareOf((saving.low + saving.high) / 2)),
                    .summary = std::move(summary),
                    .evidence = describeMatrixTime(evidence),
                    .fix = howToSwitch(evidence, better),
                    .caution =
                        better == "fp32"
                            ? "fp32 needs more memory."
                            : "Lower precision changes results slightly; check that the loss still tracks.",
                    .savingPerStep = saving,
                    .focus = {Focus::View::Kernels}};
    allowForPrecisionsMemory(finding, evidence, better);
    return finding;
}

RuleResult precisionOnCpu(const Evidence& evidence, const std::string& precision) {
    if (precision == "fp64") {
        return precisionFinding(evidence, "fp32", {1.4, 2.5},
                                "Matrix multiplies run in fp64, at about half the speed of fp32.");
    }
    if (!evidence.run.facts.contains("cpu_fast_precisions")) {
        return needsRecording("which precisions the CPU supports");
    }
    const std::string fast = evidence.run.factText("cpu_fast_precisions");
    if ((precision == "bf16" || precision == "fp16") && !contains(fast, precision)) {
        Finding finding = precisionFinding(
            evidence, "fp32", {2, 50},
            fmt::format("This CPU has no hardware for {}, so it is far slower than fp32.", precision));
        // Emulated multiplies dwarf all else in the passes.
        finding.savingPerStep.high = evidence.computeTime();
        return finding;
    }
    if (precision != "fp32" || !contains(fast, "bf16")) {
        return NothingFound();
    }
    Finding finding = precisionFinding(evidence, "bf16", {1, 3},
                                       "This CPU has hardware for bf16, which may be faster than fp32.");
    finding.severity = Severity::Hint;
    return finding;
}

} // namespace

RuleResult slowPrecision(const Evidence& evidence) {
    const std::string precision = evidence.run.observedText("precision");
    if (precision.empty() || evidence.mean <= 0) {
        return needsRecording("the precision of its matrix multiplies during steps");
    }
    if (evidence.onCpu) {
        return precisionOnCpu(evidence, precision);
    }
    // A TPU multiplies in bf16 whatever the tensors' type.
    if (!evidence.onGpu || precision == "fp8") {
        return NothingFound();
    }
    const Device* device = evidence.run.mainDevice();
    const std::string name = device != nullptr ? device->name : "";
    const auto plain = peakFlops(name, "fp32");
    if (!plain) {
        return precision == "fp32" ? RuleResult(NotMeasured{"The GPU is not in the device table. Add it to "
                                                            "devices.json to have its precisions judged."})
                                   : NothingFound();
    }
    const std::string best = peakFlops(name, "bf16") ? "bf16" : (peakFlops(name, "fp16") ? "fp16" : "fp32");
    const auto current = peakFlops(name, precision);
    const double ratio =
        peakFlops(name, best).value_or(*plain) / current.value_or(precision == "fp64" ? *plain / 2 : *plain);
    if (!current && best == "fp32" && precision != "tf32") {
        Finding finding = precisionFinding(
            evidence, best, {1, precision == "fp16" ? 1.5 : 4},
            fmt::format("The {} has no fast path for {}, which gains nothing over fp32 there.", name,
                        precision));
        // Such cards multiply fp16 in fp32, and it still halves the memory.
        finding.severity = precision == "fp16" ? Severity::Hint : finding.severity;
        return finding;
    }
    if (ratio < 1.9) {
        return NothingFound();
    }
    Finding finding = precisionFinding(
        evidence, best, {std::max(1.2, ratio / 4), std::max(1.8, 0.7 * ratio)},
        fmt::format("Matrix multiplies run in {}, and the {} does {} up to {:.0f} times as fast.", precision,
                    name, best, ratio));
    // tf32 is on tensor cores already, and is what PyTorch gives convolutions by default.
    finding.severity = precision == "tf32" ? Severity::Hint : finding.severity;
    return finding;
}

} // namespace stepscope::findings
