#include "core/analysis/speed/speed_model.h"
#include "core/base/units.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

/// Returns a sentence on whether the batch fits.
std::string judgeMemory(const FinetuneSpec& spec, const Workload& work, const DeviceRates& device,
                        ExpectedSpeed& speed) {
    // On a CPU, fused attention has no dropout and falls back to the plain kind.
    const bool fallsBack = device.kind == DeviceKind::Cpu && work.model.attentionDropout > 0;
    const bool plain = spec.attention == "plain" || work.model.family == ModelFamily::T5 || fallsBack;
    const MemoryNeed need = estimateMemory(work, spec, plain);
    speed.memoryBytes = need.total() + runtimeMemoryBytes;
    speed.arithmetic.push_back(fmt::format(
        "Memory, roughly: {} of weights, gradients and optimizer + {} of activations + {} for PyTorch = {}",
        formatBytes(need.state), formatBytes(need.activations), formatBytes(runtimeMemoryBytes),
        formatBytes(*speed.memoryBytes)));
    if (!device.memoryBytes) {
        return "";
    }
    speed.fits = *speed.memoryBytes <= *device.memoryBytes;
    if (*speed.fits) {
        return fmt::format(" It fits, in about {} of the {} of memory.", formatBytes(*speed.memoryBytes),
                           formatBytes(*device.memoryBytes));
    }
    const char* remedy = need.state + runtimeMemoryBytes > *device.memoryBytes
                             ? "No batch size helps; it needs LoRA, sharding or a larger device"
                         : spec.gradCheckpointing ? "Lower the batch and raise the accumulation"
                                                  : "Lower the batch, or use gradient checkpointing";
    return fmt::format(" It does not fit: it needs about {} of memory and has {}. {}.",
                       formatBytes(*speed.memoryBytes), formatBytes(*device.memoryBytes), remedy);
}

} // namespace

ExpectedSpeed estimateSpeed(const FinetuneSpec& spec, const Architecture& model, const DeviceRates& device,
                            bool givesTotal) {
    const Workload work = workloadOf(spec, model);
    const std::string precision = effectivePrecision(device, spec.precision);
    if (precision.empty()) {
        throw Error(fmt::format("The {} has no {} speed on record. Choose another --precision.", device.name,
                                spec.precision));
    }
    const WorkCount count = countWork(work);
    ExpectedSpeed speed = expectedSpeedOn(stepWorkOf(work, count), device, precision);
    speed.parameters = static_cast<std::int64_t>(std::min(count.parameters, 9e18));

    const auto steps = givesTotal ? std::optional(static_cast<double>(spec.steps)) : std::nullopt;
    speed.verdict =
        fmt::format("Expect {} a step on the {} in {}; it cannot be under {}.",
                    formatTimeRange(speed.expected), device.name, precision, formatDuration(speed.floor));
    if (steps) {
        speed.verdict += fmt::format(" {} take {}.", formatCount(spec.steps, "step"),
                                     formatTimeRange(speed.expected, *steps));
    }
    if (precision != spec.precision) {
        speed.verdict += fmt::format(" It has no {} matrix multiply of its own.", spec.precision);
    }
    speed.verdict += judgeMemory(spec, work, device, speed);
    speed.verdict += fasterPrecisionAdvice(speed, speed.expected, steps);
    return speed;
}

} // namespace stepscope
