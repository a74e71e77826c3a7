#include "core/analysis/replay/changes.h"
#include "core/base/text.h"

#include <fmt/format.h>

namespace stepscope::changes {
namespace {

DeviceRates listedGpu(const std::string& name) {
    const auto device = findDevice(name);
    if (!device || device->kind != DeviceKind::Cuda) {
        throw Unpredictable("The GPU '" + name + "' is not in the device table. Add it to devices.json.");
    }
    return *device;
}

struct Rates {
    const DeviceRates& device;
    Precision precision;

    /// Without a fast path, a card multiplies in fp32.
    [[nodiscard]] double flopsIn(Precision type) const {
        const auto rate = device.flops.find(std::string(keyOf(type)));
        const auto plain = device.flops.find("fp32");
        const double fp32 = plain == device.flops.end() ? 1 : plain->second;
        return rate != device.flops.end() ? rate->second : fp32 / (type == Precision::Fp64 ? 2 : 1);
    }
};

double bytesIn(Precision precision) {
    return precision == Precision::Fp64 ? 8 : (isHalf(precision) ? 2 : 4);
}

/// Moves each kernel along its roofline.
class Rescaling {
public:
    Rescaling(const Scenario& scenario, Rates from, Rates to)
        : scenario_(scenario), from_(from), to_(to), minKernel_(scenario.minCallTime()),
          bandwidthRatio_(from.device.bytesPerSecond && to.device.bytesPerSecond
                              ? *from.device.bytesPerSecond / *to.device.bytesPerSecond
                              : 1) {}

    void operator()(Activity& kernel) const {
        if (!scenario_.model.computes(kernel) || (isCopy(kernel.category) && !kernel.isInPasses())) {
            return;
        }
        const double bytes = byteRatio(kernel);
        const double ratio =
            isMatrixWork(kernel.category) ? matrixRatio(kernel, bytes) : bytes * bandwidthRatio_;
        const double fixed = std::min(kernel.time, minKernel_);
        kernel.time = fixed + (kernel.time - fixed) * ratio;
        kernel.bytes *= bytes;
        kernel.precision = from_.precision == to_.precision ? kernel.precision : to_.precision;
    }

private:
    /// Autocast keeps the weights, normalisation, softmax and the loss in fp32.
    [[nodiscard]] double byteRatio(const Activity& kernel) const {
        const double ratio = bytesIn(to_.precision) / bytesIn(from_.precision);
        if (from_.precision == Precision::Fp64 || to_.precision == Precision::Fp64) {
            return ratio;
        }
        const CodeCost* cost = scenario_.costOf(kernel);
        if (!kernel.isInPasses() || (cost != nullptr && contains(cost->caller, "AccumulateGrad"))) {
            return 1;
        }
        if (isMatrixWork(kernel.category)) {
            return ratio;
        }
        const bool mayStay =
            kernel.category == KernelCategory::Norm || kernel.category == KernelCategory::Reduction;
        return std::pow(ratio, mayStay ? scenario_.pick(0, 0, 0.5) : scenario_.pick(0.3, 0.7, 1));
    }

    [[nodiscard]] double matrixRatio(const Activity& kernel, double bytes) const {
        // Of the peak, for large products on real traces: docs/what-if.md.
        const double tensorCoreEfficiency = kernel.category == KernelCategory::Conv
                                                ? scenario_.pick(0.2, 0.55, 1)
                                                : scenario_.pick(0.45, 0.65, 1);
        constexpr double usualEfficiency = 0.8;
        const Precision was = kernel.precision && bytesIn(*kernel.precision) == bytesIn(from_.precision)
                                  ? *kernel.precision
                                  : from_.precision;
        const double before = from_.flopsIn(was);
        const double after = to_.flopsIn(from_.precision == to_.precision ? was : to_.precision);
        const bool isFasterUnit = after > 1.5 * before && after > 1.5 * to_.flopsIn(Precision::Fp32);
        const auto moving = [&](const Rates& rates) {
            return kernel.bytes / rates.device.bytesPerSecond.value_or(HUGE_VAL);
        };
        const double flops = kernel.flops > 0 ? kernel.flops : usualEfficiency * before * kernel.time;
        const double floor = std::max(flops / before, moving(from_));
        const double efficiency = std::min(floor / kernel.time, 1.0);
        const double slowdown = isFasterUnit ? std::max(1.0, efficiency / tensorCoreEfficiency) : 1;
        const double ratio = floor > 0 ? std::max(slowdown * flops / after, bytes * moving(to_)) / floor : 1;
        // Without shapes, some of the products may be bound by memory.
        const bool mayMoveMore = kernel.bytes == 0 && scenario_.outlook == Outlook::Worst;
        return mayMoveMore ? std::max(ratio, std::sqrt(ratio * bytes * bandwidthRatio_)) : ratio;
    }

    const Scenario& scenario_;
    Rates from_;
    Rates to_;
    double minKernel_;
    double bandwidthRatio_;
};

/// Autocast converts each product's weight, bias and often its input, and converts their gradients back.
void addCasts(Scenario& scenario, const DeviceRates& device) {
    const double minKernel = scenario.minCallTime();
    const double castsOfProduct = scenario.pick(3, 2, 1);
    const auto isProduct = [&](const Activity& each) {
        return each.isInPasses() && scenario.model.computes(each) &&
               each.category != KernelCategory::Attention && isMatrixWork(each.category);
    };
    const Activities& activities = scenario.model.ranks.front();
    const auto products = static_cast<double>(std::ranges::count_if(
        activities, [&](const Activity& each) { return isProduct(each) && each.phase == Phase::Forward; }));
    const auto launches = static_cast<double>(std::ranges::count_if(
        activities, [](const Activity& each) { return each.kind == TaskKind::Kernel && each.isInPasses(); }));
    scenario.changeCode([&](Activity& kernel) {
        if (isProduct(kernel)) {
            // A cast moves three times the 16-bit bytes. The backward pass has two products for one cast.
            const double share = scenario.pick(0.7, 0.4, 0.2) * (kernel.phase == Phase::Forward ? 1 : 0.5);
            kernel.time += 3 * share * kernel.bytes / device.bytesPerSecond.value_or(HUGE_VAL) +
                           castsOfProduct * minKernel;
        }
    });
    // A cast involves no Python, so it costs the host less than the usual launch.
    const double addedLaunches = 2 * castsOfProduct * products * scenario.pick(1, 0.5, 0);
    for (const Phase phase : {Phase::Forward, Phase::Backward}) {
        const bool isCounted = scenario.model.detail == Detail::Kernels && launches > 0;
        scenario.scaleHostWork(phase, isCounted ? 1 + addedLaunches / launches : 1);
    }
}

void precisionOnCpu(Scenario& scenario, Precision from, Precision wanted) {
    const auto before = scenario.run.factNumber({FactKey::MatmulFlops, keyOf(from)});
    const auto after = scenario.run.factNumber({FactKey::MatmulFlops, keyOf(wanted)});
    const double bytes = bytesIn(wanted) / bytesIn(from);
    if (wanted == Precision::Tf32) {
        throw Unpredictable("A CPU has no tf32.");
    }
    if (from != Precision::Fp64 && !(before > 0 && after > 0)) {
        throw Unpredictable(
            fmt::format("This CPU's speed in {} was not measured.", keyOf(before > 0 ? wanted : from)));
    }
    // The rates are of large products, which gain more than small ones.
    const double ratio = from == Precision::Fp64 ? bytes : before.value_or(1) / after.value_or(1);
    scenario.changeCode([&](Activity& activity) {
        if (isMatrixWork(activity.category)) {
            // On a busy machine both rates can come out far below what the run's own products reach.
            const double atRate =
                activity.flops > 0 && after ? std::min(activity.flops / *after, activity.time) : 0;
            const double scaled = activity.time * ratio;
            activity.time = ratio < 1
                                ? scenario.pick(activity.time * std::sqrt(ratio), std::max(scaled, atRate),
                                                std::min(scaled, atRate > 0 ? atRate : scaled))
                                : activity.time * std::pow(ratio, scenario.pick(1.5, 1, 0.5));
        } else if (activity.isInPasses() || (from == Precision::Fp64 && activity.phase == Phase::Optimizer)) {
            activity.time *= from == Precision::Fp64 ? scenario.atBest(bytes) : scenario.pick(1.5, 1, 0.6);
        }
    });
}

/// Without kernels or an architecture, any part of the passes may be matrix work.
void assumeMatrixWork(Scenario& scenario) {
    if (scenario.timeOf([](const Activity& each) { return isMatrixWork(each.category); }) > 0) {
        return;
    }
    if (scenario.model.detail != Detail::Phases) {
        throw Unpredictable("The run shows no matrix multiplies.");
    }
    scenario.assumptions.emplace_back("The run does not show how much of its passes is matrix work.");
    int index = 0;
    scenario.forEach([&](Activity& each) {
        if (each.isInPasses() && scenario.model.computes(each) && each.time > 0) {
            const bool multiplies = index++ % 4 < scenario.pick(1, 3, 4);
            each.category = multiplies ? KernelCategory::Gemm : each.category;
        }
    });
}

Precision currentPrecision(const Scenario& scenario) {
    if (!scenario.precision) {
        throw Unpredictable("The run does not show its precision.");
    }
    return *scenario.precision;
}

} // namespace

void precision(Scenario& scenario, Precision wanted) {
    const Precision from = currentPrecision(scenario);
    if (from == wanted) {
        return;
    }
    if (from == Precision::Fp8 || wanted == Precision::Fp8 || scenario.run.deviceKind() == DeviceKind::Xla) {
        throw Unpredictable("Precisions are predicted for CPUs and GPUs, and not for fp8.");
    }
    assumeMatrixWork(scenario);
    if (scenario.model.computesOnHost) {
        precisionOnCpu(scenario, from, wanted);
    } else {
        const DeviceRates device = listedGpu(scenario.gpu);
        for (const Precision each : {from, wanted}) {
            if (each != Precision::Fp64 && !device.flops.contains(std::string(keyOf(each)))) {
                throw Unpredictable(fmt::format("The {} has no fast path for {}.", device.name, keyOf(each)));
            }
        }
        scenario.changeCode(Rescaling(scenario, {device, from}, {device, wanted}));
        if (isHalf(wanted) && !isHalf(from)) {
            addCasts(scenario, device);
            scenario.assumptions.emplace_back("The precision is autocast's, with weights in fp32.");
        }
    }
    scenario.precision = wanted;
}

void gpu(Scenario& scenario, const std::string& name) {
    const DeviceRates other = listedGpu(name);
    if (scenario.model.computesOnHost) {
        throw Unpredictable("The run used no GPU, so it has no kernels to rescale. Try stepscope estimate.");
    }
    const DeviceRates device = listedGpu(scenario.gpu);
    if (!device.bytesPerSecond || !other.bytesPerSecond) {
        throw Unpredictable("The device table lacks the memory bandwidth of the " +
                            (other.bytesPerSecond ? device : other).name + ".");
    }
    const Precision now = currentPrecision(scenario);
    assumeMatrixWork(scenario);
    scenario.changeCode(Rescaling(scenario, {device, now}, {other, now}));
    scenario.gpu = name;
    scenario.assumptions.emplace_back("The host, and the links between GPUs, stay as they are.");
    scenario.capacity = other.memoryBytes;
}

} // namespace stepscope::changes
