#include "core/analysis/speed/speed_model.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <cmath>
#include <fmt/format.h>

namespace stepscope {
namespace {

/// The mean work of the headline steps, each at its own shape, since attention grows with the square of
/// length.
std::optional<StepWork> workFromArchitecture(const Run& run, const Architecture& model) {
    const double accumulation = run.observedNumber(SettingKey::GradAccum).value_or(1);
    const double usualSamples = run.observedNumber(SettingKey::BatchSize).value_or(0) * accumulation *
                                run.observedNumber(SettingKey::DevicesUsed).value_or(1);
    const double usualLength = run.observedNumber(SettingKey::PaddedLength).value_or(0);
    Workload work{
        .model = model,
        .head =
            headOfClass(run.observedText(SettingKey::Model), headOfClass(model.className, usualHead(model))),
        .microBatches = accumulation,
        .frozenLayers = static_cast<std::int64_t>(run.factNumber(FactKey::FrozenLayers).value_or(0)),
        .adapters = run.factOn(FactKey::Lora),
        .checkpointing = run.observedOn(SettingKey::GradCheckpointing)};
    const auto decoderLength = run.factNumber(FactKey::DecoderLength);
    if (model.decoderLayers > 0 && !decoderLength) {
        return std::nullopt;
    }
    work.targetLength = model.decoderLayers > 0 ? *decoderLength : 0;

    const StepList steps = headlineSteps(firstRankSteps(run));
    double flops = 0;
    double samples = 0;
    double tokens = 0;
    WorkCount count;
    for (const Step* step : steps) {
        const double rows = step->samples ? static_cast<double>(*step->samples) : usualSamples;
        const double length =
            step->paddedTokens && rows > 0 ? static_cast<double>(*step->paddedTokens) / rows : usualLength;
        if (rows != work.samples || length != work.length) {
            work.samples = rows;
            work.length = length;
            count = countWork(work);
        }
        flops += count.flops();
        samples += rows;
        tokens += rows * length;
    }
    if (flops <= 0) {
        return std::nullopt;
    }
    work.samples = samples / static_cast<double>(steps.size());
    work.length = tokens / samples;
    StepWork mean = stepWorkOf(work, countWork(work));
    if (flops /= static_cast<double>(steps.size()); flops > 1.005 * mean.flops) {
        mean.arithmetic.push_back("With each step at its own length: " + formatFlops(flops));
    }
    mean.flops = flops;
    return mean;
}

std::optional<Architecture> architectureOf(const Run& run) {
    try {
        return parseArchitecture(run.factText(FactKey::ModelConfig), "The run's model");
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// A config that is only part of the trained model, or one that the script has cut down, would mislead.
bool describesWholeModel(const Run& run, const Architecture& model) {
    const auto observed = run.observedNumber(SettingKey::Parameters);
    const Workload work{.model = model,
                        .head = headOfClass(run.observedText(SettingKey::Model), usualHead(model))};
    return !observed || std::abs(countWork(work).parameters - *observed) < 0.25 * *observed;
}

std::optional<StepWork> workOfRun(const Run& run) {
    const auto model = architectureOf(run);
    const double captured = run.factNumber(FactKey::WindowFlopsPerStep).value_or(0);
    if (model && (captured <= 0 || describesWholeModel(run, *model))) {
        if (auto work = workFromArchitecture(run, *model)) {
            return work;
        }
    }
    if (captured <= 0) {
        return std::nullopt;
    }
    return StepWork{.flops = captured,
                    .trainableParameters = run.observedNumber(SettingKey::TrainableParameters).value_or(0),
                    .arithmetic = {"From the shapes of the profiled steps' operators: " +
                                   formatFlops(captured) + " a step"}};
}

/// What one rank has to compute with.
DeviceRates ratesOfRun(const Run& run) {
    const bool onCpu = run.deviceKind() == DeviceKind::Cpu;
    const Device* used = run.mainDevice();
    const std::string name = used != nullptr && !used->name.empty() ? used->name : onCpu ? "CPU" : "device";
    DeviceRates device{.name = name,
                       .kind = onCpu ? DeviceKind::Cpu : DeviceKind::Cuda,
                       .measured = true,
                       .source = "a matrix multiply measured during this run"};
    if (const auto listed = onCpu ? std::nullopt : findDevice(name)) {
        device = *listed;
    } else {
        for (const std::string& precision : finetuneOption("--precision").choices) {
            if (const double flops = run.factNumber({FactKey::MatmulFlops, precision}).value_or(0);
                flops > 0) {
                device.flops[precision] = flops;
            }
        }
    }
    const double devices = std::max(1.0, run.observedNumber(SettingKey::DevicesUsed).value_or(1));
    for (auto& [precision, flops] : device.flops) {
        flops *= devices / device.cores;
    }
    if (devices > 1 || device.cores > 1) {
        device.source +=
            fmt::format("; scaled by {:g} for the share that one process drives", devices / device.cores);
    }
    return device;
}

Pace paceOf(const ExpectedSpeed& speed, double mean) {
    // Further below the limit, something other than arithmetic may set the pace, and the findings say what.
    constexpr double nearLimit = 0.6;
    if (speed.floor / mean >= nearLimit) {
        return speed.floor > mean ? Pace::Impossible : Pace::AtLimit;
    }
    if (mean < speed.expected.low) {
        return Pace::Better;
    }
    return mean <= speed.expected.high ? Pace::Within : Pace::Slower;
}

SpeedJudgement judgeWithTable(const Run& run, const Summary& summary) {
    if (summary.steps.mean.value_or(0) <= 0) {
        return {.whyUnknown = "The run has no steps."};
    }
    const auto work = workOfRun(run);
    if (!work) {
        return {.whyUnknown = "The work in a step is not known. It needs a transformers model and its batch "
                              "shapes, or a profiler window with shapes."};
    }
    const DeviceRates device = ratesOfRun(run);
    const std::string observed = run.observedText(SettingKey::Precision);
    if (observed.empty() && device.kind != DeviceKind::Xla) {
        return {
            .whyUnknown =
                "The precision was not observed. Record the run, or import a trace with shapes and types."};
    }
    const std::string precision = effectivePrecision(device, observed);
    if (precision.empty()) {
        return {.whyUnknown = fmt::format("The {}'s {} speed was not measured{}.", device.name, observed,
                                          device.kind == DeviceKind::Cpu
                                              ? ""
                                              : ", and is not in the device table. Add it to "
                                                "stepscope/devices.json in your configuration folder")};
    }
    ExpectedSpeed speed = expectedSpeedOn(*work, device, precision);
    const double mean = *summary.steps.mean;
    speed.flopsUtilisation = speed.floor / mean;
    if (const auto parameters = run.observedNumber(SettingKey::Parameters)) {
        speed.parameters = static_cast<std::int64_t>(*parameters);
    }
    if (summary.peakMemoryBytes) {
        speed.memoryBytes = static_cast<double>(*summary.peakMemoryBytes);
    }
    if (const auto measured = run.factNumber({FactKey::MatmulFlops, precision});
        measured && !device.measured) {
        speed.arithmetic.push_back("A matrix multiply measured on this device reached " +
                                   formatFlops(*measured) + "/s");
    }
    speed.arithmetic.push_back(fmt::format("MFU, the share of peak: {} / {} = {}",
                                           formatDuration(speed.floor), formatDuration(mean),
                                           formatPercent(*speed.flopsUtilisation)));
    speed.pace = paceOf(speed, mean);
    wordSpeedVerdict(speed, run, mean, true);
    return {.speed = std::move(speed)};
}

} // namespace

SpeedJudgement judgeSpeed(const Run& run, const Summary& summary) {
    try {
        return judgeWithTable(run, summary);
    } catch (const Error& faultyTable) {
        return {.whyUnknown = faultyTable.what()};
    }
}

void wordSpeedVerdict(ExpectedSpeed& speed, const Run& run, double mean, bool isSound) {
    const std::string limit =
        speed.peakIsMeasured ? "measured " + speed.precision + " speed" : speed.precision + " peak";
    speed.verdict = fmt::format("{} a step is {} of the {}'s {}", formatDuration(mean),
                                formatPercent(speed.floor / mean), speed.device, limit);
    if (speed.pace == Pace::Impossible) {
        speed.verdict += fmt::format(
            ", which is impossible, so an assumption is wrong: {}the batches are shorter or smaller than "
            "counted, less of the model trains, or the precision or device is another.",
            speed.peakIsMeasured ? "other work slowed the measurement, or " : "");
    } else if (speed.pace == Pace::AtLimit) {
        // On a CPU another precision is only worth a try, and a finding says so.
        const std::string advice =
            run.deviceKind() == DeviceKind::Cpu
                ? ""
                : fasterPrecisionAdvice(speed, {mean, mean}, run.factNumber(FactKey::PlannedSteps));
        speed.verdict += fmt::format(": this is about its {} limit{}.{}", speed.precision,
                                     isSound ? ", so nothing is broken" : "", advice);
    } else {
        speed.verdict +=
            fmt::format(", which is {} the {} to be expected.", labelOf(speed.pace.value_or(Pace::Within)),
                        formatTimeRange(speed.expected));
    }
}

bool isFastOnCpu(const Run& run, Precision precision) {
    return precision == Precision::Fp32 ||
           contains(run.factText(FactKey::CpuFastPrecisions), keyOf(precision));
}

std::optional<double> peakFlops(const std::string& deviceName, Precision precision) {
    try {
        const auto device = findDevice(deviceName);
        const std::string key(keyOf(precision));
        return device && device->flops.contains(key) ? std::optional(device->flops.at(key)) : std::nullopt;
    } catch (const Error&) {
        // judgeSpeed reports the fault in the user's table.
        return std::nullopt;
    }
}

} // namespace stepscope
