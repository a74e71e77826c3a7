#include "core/trace/observations.h"

#include "core/base/text.h"
#include "core/trace/kernel_names.h"
#include "core/trace/operator_inputs.h"
#include "core/trace/trace_steps.h"

#include <cmath>

namespace stepscope {
namespace {

/// The calls of one operator with one set of inputs.
struct OperatorUse {
    std::string_view name;
    std::uint32_t nameIndex = 0;
    std::vector<TensorInput> inputs;
    Nanos first = 0;
    double time = 0;
    double callsInSteps = 0;
};

/// In order of first call.
std::vector<OperatorUse> operatorUses(const Trace& trace) {
    std::unordered_map<std::uint64_t, std::size_t> positions;
    std::vector<OperatorUse> uses;
    for (const Track* track : trace.tracksOf(TrackKind::Operators)) {
        for (const Interval& call : track->intervals) {
            if (call.detail == 0) {
                continue;
            }
            const auto [entry, isNew] =
                positions.try_emplace(std::uint64_t{call.name} << 32U | call.detail, uses.size());
            if (isNew) {
                uses.push_back(
                    {trace.names[call.name], call.name, parseInputs(trace.names[call.detail]), call.start});
            }
            uses[entry->second].time += toSeconds(call.duration + 1);
            uses[entry->second].callsInSteps += call.step != noStep ? 1 : 0;
        }
    }
    std::ranges::stable_sort(uses, {}, &OperatorUse::first);
    return uses;
}

using TimeByPrecision = std::map<std::string, double>;

std::string dominant(const TimeByPrecision& times) {
    const auto most = std::ranges::max_element(times, {}, &TimeByPrecision::value_type::second);
    return most != times.end() ? most->first : "";
}

std::string floatingType(const OperatorUse& use) {
    const std::string type = use.inputs.empty() ? "" : use.inputs.front().type;
    return type.starts_with("fp") || type == "bf16" ? type : "";
}

/// Operators know their types for certain. But only kernel names tell tf32 from fp32, and compiled code can
/// launch most of its kernels with no operator to show for them.
std::string matrixPrecision(const Trace& trace, const std::vector<OperatorUse>& uses) {
    TimeByPrecision byOperators;
    for (const OperatorUse& use : uses) {
        if (const double flops = operatorFlops(use.name, use.inputs);
            flops > 0 && !floatingType(use).empty()) {
            byOperators[floatingType(use)] += flops;
        }
    }
    std::map<std::uint32_t, double> timeByKernel;
    for (const Track* track : trace.tracksOf(TrackKind::GpuStream)) {
        for (const Interval& interval : track->intervals) {
            timeByKernel[interval.name] += toSeconds(interval.duration);
        }
    }
    TimeByPrecision byKernels;
    for (const auto& [name, time] : timeByKernel) {
        const Kernel kernel = trace.kernelNamed(name);
        if (isMatrixWork(kernel.category) && !kernel.precision.empty()) {
            byKernels[kernel.precision] += time;
        }
    }
    const std::string stated = dominant(byOperators);
    const std::string named = dominant(byKernels);
    const bool refines = (stated == "fp32" && named == "tf32") || (stated == "fp8" && !named.empty());
    return stated.empty() || refines ? named : stated;
}

/// The first layer's input: a batch of images, or of token ids.
void observeBatch(Run& run, const std::vector<OperatorUse>& uses) {
    for (const OperatorUse& use : uses) {
        if (use.name == "aten::conv2d" && !use.inputs.empty() && use.inputs[0].shape.size() == 4) {
            run.observeIfUnknown(SettingKey::BatchSize, std::int64_t{std::llround(use.inputs[0].shape[0])});
            return;
        }
        if (use.name == "aten::embedding" && use.inputs.size() > 1 && use.inputs[1].shape.size() == 2) {
            run.observeIfUnknown(SettingKey::BatchSize, std::int64_t{std::llround(use.inputs[1].shape[0])});
            run.observeIfUnknown(SettingKey::PaddedLength, use.inputs[1].shape[1]);
            return;
        }
    }
}

void observeNames(Run& run, const Trace& trace) {
    bool compiled = false;
    for (std::uint32_t index = 0; index < trace.names.size(); ++index) {
        const std::string_view name = trace.names[index];
        compiled = compiled || name.starts_with("Torch-Compiled") || name.starts_with("CompiledFunction");
        if (name.starts_with("enumerate(DataLoader)")) {
            const bool background = contains(name, "MultiProcess");
            run.observeIfUnknown(SettingKey::BackgroundLoading, background);
            if (!background) {
                run.observeIfUnknown(SettingKey::LoaderWorkers, std::int64_t{0});
            }
        } else if (name.starts_with("Optimizer.step#") && name.ends_with(".step")) {
            const std::string_view optimizer = name.substr(name.find('#') + 1);
            run.observeIfUnknown(SettingKey::Optimizer,
                                 std::string(optimizer.substr(0, optimizer.rfind('.'))));
        } else if (name == "DataParallel.forward") {
            run.observeIfUnknown(SettingKey::DataParallel, true);
        } else if (name == "CheckpointFunctionBackward") {
            run.observeIfUnknown(SettingKey::GradCheckpointing, true);
        }
    }
    if (!trace.tracksOf(TrackKind::Operators).empty() && trace.deviceKind != "xla") {
        run.observeIfUnknown(SettingKey::Compiled, compiled);
    }
}

/// On a CPU, collectives run on threads of their own. They are hidden while an operator computes.
void observeHostCommunication(Run& run, const Trace& trace, double steps) {
    const SpanSet communication =
        trace.spansNamed({TrackKind::Operators, TrackKind::Annotations}, isCommunication);
    if (!communication.empty()) {
        const SpanSet compute = trace.spansNamed(
            {TrackKind::Operators}, [](std::string_view name) { return name.starts_with("aten::"); });
        run.setFactIfUnknown(FactKey::HostCommunicationSecondsPerStep,
                             toSeconds(totalLength(subtract(communication, compute))) / steps);
    }
}

} // namespace

void observeTrace(Run& run, const Trace& trace, std::size_t capturedSteps) {
    const std::vector<OperatorUse> uses = operatorUses(trace);
    // A recorder sees these directly, and two of its runs must not differ by whether they had a window.
    if (run.info.kind == RunKind::Import) {
        observeBatch(run, uses);
        observeNames(run, trace);
    }
    if (const std::string precision = matrixPrecision(trace, uses); !precision.empty()) {
        run.observeIfUnknown(SettingKey::Precision, precision);
    }
    if (capturedSteps == 0) {
        return;
    }
    const auto steps = static_cast<double>(capturedSteps);
    double flops = 0;
    for (const OperatorUse& use : uses) {
        flops += operatorFlops(use.name, use.inputs) * use.callsInSteps;
    }
    if (flops > 0 && std::isfinite(flops)) {
        run.setFactIfUnknown(FactKey::WindowFlopsPerStep, flops / steps);
    }
    if (!trace.hasDeviceWork()) {
        observeHostCommunication(run, trace, steps);
    }
}

std::vector<std::string> operatorPrecisions(const Trace& trace) {
    std::map<std::uint32_t, TimeByPrecision> times;
    for (const OperatorUse& use : operatorUses(trace)) {
        if (!floatingType(use).empty()) {
            times[use.nameIndex][floatingType(use)] += use.time;
        }
    }
    std::vector<std::string> precisions(trace.names.size());
    for (const auto& [name, byPrecision] : times) {
        precisions[name] = dominant(byPrecision);
    }
    return precisions;
}

} // namespace stepscope
