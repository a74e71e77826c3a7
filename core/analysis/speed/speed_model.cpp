#include "core/analysis/speed/speed_model.h"

#include "core/base/units.h"

#include <algorithm>
#include <fmt/format.h>

namespace stepscope {
namespace {

/// The MFU that eager training of a very wide model sustains, and the width at which that halves:
/// a layer's other work grows with its width, and its matrix multiplies with the square.
struct SustainedMfu {
    Range mfu;
    double halvingWidth;
};

SustainedMfu sustainedMfuOf(const DeviceRates& device, const std::string& precision) {
    if (device.kind == DeviceKind::Cpu) {
        return {{0.5, 1.0}, 80};
    }
    if (precision == keyOf(Precision::Fp32)) {
        return {{0.55, 0.92}, 100};
    }
    return {{0.35, 0.7}, precision == keyOf(Precision::Tf32) ? 400.0 : 700.0};
}

Range realisticMfu(const StepWork& work, const DeviceRates& device, const std::string& precision) {
    const auto [mfu, halvingWidth] = sustainedMfuOf(device, precision);
    if (work.width <= 0) {
        return {mfu.low / 3, mfu.high};
    }
    const double narrowing = work.width / (work.width + halvingWidth);
    return {mfu.low * narrowing, mfu.high * narrowing};
}

/// AdamW reads four float32 values for each parameter and writes three, and clipping reads one more.
double optimizerSeconds(const StepWork& work, const DeviceRates& device) {
    constexpr double usualCpuBytesPerSecond = 30e9;
    const bool onCpu = device.kind == DeviceKind::Cpu;
    const double bandwidth = device.bytesPerSecond.value_or(onCpu ? usualCpuBytesPerSecond : 0);
    return bandwidth > 0 ? 32 * work.trainableParameters / bandwidth : 0;
}

/// Dispatching one layer's hundred or so operators, forward and backward. A TPU runs a compiled graph.
Range dispatchSeconds(const StepWork& work, const DeviceRates& device) {
    const double passes = device.kind == DeviceKind::Xla ? 0 : work.layerPasses;
    return {passes * (device.kind == DeviceKind::Cpu ? 0.2e-3 : 0.5e-3), passes * 2.5e-3};
}

SpeedAlternative speedAt(const StepWork& work, const DeviceRates& device, const std::string& precision) {
    const double floor = work.flops / device.flops.at(precision);
    const Range mfu = realisticMfu(work, device, precision);
    const double update = optimizerSeconds(work, device);
    const Range dispatch = dispatchSeconds(work, device);
    return {device.name,
            precision,
            floor,
            {std::max(floor / mfu.high + update, dispatch.low),
             std::max(floor / mfu.low + 2 * update, dispatch.high)}};
}

std::string rangeBasis(const StepWork& work, const DeviceRates& device, const SpeedAlternative& speed) {
    const Range mfu = realisticMfu(work, device, speed.precision);
    std::string basis =
        fmt::format("A rule of thumb: eager PyTorch sustains {:.0f}% to {:.0f}% of this peak in {}",
                    100 * mfu.low, 100 * mfu.high, speed.precision);
    basis += work.width > 0 ? fmt::format(" at width {:.0f}", work.width) : ", depending on the model";
    if (const double update = optimizerSeconds(work, device); update > 0) {
        basis += ", and the optimizer's memory traffic adds " + formatTimeRange({update, 2 * update});
    }
    if (const Range dispatch = dispatchSeconds(work, device); dispatch.high >= speed.expected.high) {
        basis += ". The step is so small that the host's " + formatTimeRange(dispatch) +
                 " to dispatch its operators sets the pace";
    }
    return basis + ".";
}

std::vector<SpeedAlternative> alternativesTo(const StepWork& work, const DeviceRates& device,
                                             const std::string& precision) {
    std::vector<SpeedAlternative> alternatives;
    for (const std::string& other : finetuneOption("--precision").choices) {
        if (other != precision && device.flops.contains(other)) {
            alternatives.push_back(speedAt(work, device, other));
        }
    }
    for (const char* name : {"T4", "L4", "RTX-4090", "A100-80GB", "H100"}) {
        const DeviceRates card = findDevice(name).value();
        if (card.name != device.name) {
            alternatives.push_back(
                speedAt(work, card, effectivePrecision(card, card.flops.contains("bf16") ? "bf16" : "fp16")));
        }
    }
    return alternatives;
}

} // namespace

StepWork stepWorkOf(const Workload& work, const WorkCount& count) {
    const Architecture& model = work.model;
    StepWork step{.flops = count.flops(),
                  .width = static_cast<double>(model.width),
                  .recomputedFlops = count.recomputedFlops,
                  .layerPasses = static_cast<double>(model.layers + model.decoderLayers) * work.microBatches,
                  .trainableParameters = count.trainableParameters};
    const auto add = [&step](std::string line) { step.arithmetic.push_back(std::move(line)); };
    add(fmt::format("{}: {} layers of width {}, {} parameters, {} trainable", labelOf(model.family),
                    model.layers + model.decoderLayers, model.width, formatNumber(count.parameters),
                    formatNumber(count.trainableParameters)));
    add(fmt::format("A step: {:g} samples x {} tokens{}", work.samples, formatNumber(work.length),
                    work.targetLength > 0 ? " in and " + formatNumber(work.targetLength) + " out" : ""));
    add(fmt::format("Forward: {} in the layers' weights + {} in attention + {} in the head = {}",
                    formatFlops(count.layerFlops), formatFlops(count.attentionFlops),
                    formatFlops(count.headFlops), formatFlops(count.forwardFlops())));
    add(fmt::format("Backward: {:.2f} x forward = {}", count.backwardFlops / count.forwardFlops(),
                    formatFlops(count.backwardFlops)));
    if (count.recomputedFlops > 0) {
        add("Recomputed for gradient checkpointing: " + formatFlops(count.recomputedFlops));
    }
    return step;
}

std::string effectivePrecision(const DeviceRates& device, const std::string& precision) {
    if (device.flops.contains(precision)) {
        return precision;
    }
    // A TPU multiplies in bf16 whatever the tensors' type. Elsewhere only the table proves that a path is
    // missing.
    const std::string fallback = device.kind == DeviceKind::Xla ? "bf16" : "fp32";
    return device.flops.contains(fallback) && (!device.measured || precision == "tf32") ? fallback : "";
}

ExpectedSpeed expectedSpeedOn(const StepWork& work, const DeviceRates& device, const std::string& precision) {
    const SpeedAlternative here = speedAt(work, device, precision);
    ExpectedSpeed speed{.device = device.name,
                        .precision = precision,
                        .flopsPerStep = work.flops,
                        .peakFlops = device.flops.at(precision),
                        .peakConfirmed = !device.unconfirmed.contains(precision),
                        .peakIsMeasured = device.measured,
                        .floor = here.floor,
                        .expected = here.expected,
                        .basis = rangeBasis(work, device, here),
                        .arithmetic = work.arithmetic,
                        .alternatives = alternativesTo(work, device, precision)};
    if (work.recomputedFlops > 0) {
        const StepWork repeat{
            .flops = work.recomputedFlops, .width = work.width, .layerPasses = work.layerPasses};
        speed.maxRecomputation = speedAt(repeat, device, precision).expected.high;
    }
    const std::string peak = formatFlops(speed.peakFlops) + "/s";
    speed.arithmetic.push_back(fmt::format("Peak in {}: {}{}. Source: {}", precision, peak,
                                           speed.peakConfirmed ? "" : ", unconfirmed", device.source));
    speed.arithmetic.push_back(
        fmt::format("Floor: {} / {} = {}", formatFlops(work.flops), peak, formatDuration(speed.floor)));
    return speed;
}

std::string fasterPrecisionAdvice(const ExpectedSpeed& speed, Range now, std::optional<double> plannedSteps) {
    constexpr double worthwhileGain = 1.5;
    const SpeedAlternative* best = nullptr;
    for (const SpeedAlternative& other : speed.alternatives) {
        // bf16 comes last and wins a tie, as it needs no loss scaling.
        if (other.device == speed.device &&
            (best == nullptr || other.expected.high <= 1.1 * best->expected.high)) {
            best = &other;
        }
    }
    if (best == nullptr || best->expected.high * worthwhileGain > std::min(now.high, speed.expected.high)) {
        return "";
    }
    const Range then = best->predicted.value_or(best->expected);
    std::string advice = fmt::format(" {} is the mistake: {} should take {} a step", speed.precision,
                                     best->precision, formatTimeRange(then));
    if (plannedSteps) {
        advice += fmt::format(", or {} for the whole run instead of {}", formatTimeRange(then, *plannedSteps),
                              formatTimeRange(now, *plannedSteps));
    }
    return advice + ".";
}

std::string formatFlops(double flops) {
    constexpr std::string_view prefixes = "kMGTPE";
    std::size_t prefix = 0;
    for (flops /= 1000; flops >= 1000 && prefix + 1 < prefixes.size(); flops /= 1000) {
        ++prefix;
    }
    return fmt::format("{} {}FLOP", formatNumber(flops), prefixes[prefix]);
}

std::string formatTimeRange(Range seconds, double times) {
    const std::string low = formatDuration(seconds.low * times);
    const std::string high = formatDuration(seconds.high * times);
    return low == high ? low : low + " to " + high;
}

std::vector<std::string> knownDeviceNames() {
    std::vector<std::string> names;
    for (const DeviceRates& device : deviceTable()) {
        if (std::ranges::find(names, device.name) == names.end()) {
            names.push_back(device.name);
        }
    }
    return names;
}

} // namespace stepscope
