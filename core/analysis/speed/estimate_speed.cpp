#include "core/analysis/speed/speed_model.h"
#include "core/launch/finetune/engine_command.h"
#include "core/launch/shell_words.h"
#include "core/run/files.h"
#include "core/run/small_json.h"
#include "core/run/suggestion.h"
#include "core/run/text.h"
#include "core/run/units.h"
#include "core/sampler/machine.h"

#include <cmath>
#include <cstdio>
#include <fmt/core.h>

namespace stepscope {
namespace {

struct CommandOutput {
    bool succeeded = false;
    std::string text;
};

/// ChildProcess is not for the desktop program, which has other children meanwhile.
CommandOutput outputOf(const ChildCommand& command) {
    std::vector<std::string> words{"env"};
    for (const auto& [name, value] : command.environment) {
        words.push_back(fmt::format("{}={}", name, value));
    }
    words.insert(words.end(), command.arguments.begin(), command.arguments.end());
    FILE* pipe = popen((shellJoin(words) + " 2>&1 </dev/null").c_str(), "re");
    if (pipe == nullptr) {
        throw Error(command.label + " could not be started.");
    }
    CommandOutput output;
    for (int character = 0; (character = std::fgetc(pipe)) != EOF;) {
        output.text += static_cast<char>(character);
    }
    output.succeeded = pclose(pipe) == 0;
    return output;
}

Architecture architectureFor(const FinetuneSpec& spec) {
    ModelSource source = locateModel(spec.model);
    if (source.kind == ModelSource::Kind::Hub) {
        const TemporaryFolder folder;
        source = fetchModelConfig(spec, folder.path(), [](const std::string&, const ChildCommand& command) {
            const CommandOutput output = outputOf(command);
            return output.succeeded ? "" : command.label + " failed. " + output.text;
        });
    }
    Architecture model = parseArchitecture(source.config, source.label);
    // A hand-written config often leaves the length at its default.
    model.positions = model.positions > 0 ? std::max(model.positions, spec.sequenceLength) : 0;
    checkOptionsFit(spec, model);
    return model;
}

DeviceRates measureThisMachine(const FinetuneSpec& spec, const std::string& request) {
    const Machine machine;
    const auto threads =
        spec.threads > 0 ? spec.threads : static_cast<std::int64_t>(std::ceil(machine.usableCores()));
    const CommandOutput output = outputOf({.label = "The worker",
                                           .arguments = {requireWorker(), "measure", "--device", request,
                                                         "--threads", std::to_string(threads)}});
    const std::size_t start = output.text.rfind("{\"type\"");
    if (!output.succeeded || start == std::string::npos) {
        throw Error(std::string(trimmed(output.text)) +
                    " Name a device with --gpu to estimate without measuring.");
    }
    const SmallJson measurement = SmallJson::parse(output.text.substr(start), "The worker's measurement");
    DeviceRates device{.name = measurement["gpu"].text,
                       .memoryBytes = measurement["memory_bytes"].number,
                       .measured = true,
                       .source = "a matrix multiply measured just now"};
    if (device.name.empty()) {
        device.name = machine.cpuName().empty() ? "CPU" : machine.cpuName();
        device.kind = ProcessorKind::Cpu;
        device.memoryBytes = machine.memoryBytes();
    }
    for (const SmallJson& figure : measurement.items) {
        if (figure.kind == SmallJson::Kind::Number && figure.key != "memory_bytes") {
            device.flops[figure.key] = figure.number;
        }
    }
    return device;
}

DeviceRates deviceFor(const FinetuneSpec& spec, const std::string& name) {
    if (name.empty() || lowercase(name) == "cpu") {
        return measureThisMachine(spec, name.empty() ? spec.device : "cpu");
    }
    const auto device = findDevice(name);
    if (!device) {
        throw UsageError(
            fmt::format("--gpu {}: this device is not known.{} The known ones are: {}. Add others to {}.",
                        name, didYouMean(name, knownDeviceNames()), joined(knownDeviceNames(), ", "),
                        userDeviceFile().string()));
    }
    return *device;
}

/// Returns a sentence on whether the batch fits.
std::string judgeMemory(const FinetuneSpec& spec, const Workload& work, const DeviceRates& device,
                        ExpectedSpeed& speed) {
    constexpr double runtimeBytes = 0.5e9;
    // On a CPU, fused attention has no dropout and falls back to the plain kind.
    const bool fallsBack = device.kind == ProcessorKind::Cpu && work.model.attentionDropout > 0;
    const bool plain = spec.attention == "plain" || work.model.family == ModelFamily::T5 || fallsBack;
    const MemoryNeed need = estimateMemory(work, spec, plain);
    speed.memoryBytes = need.total() + runtimeBytes;
    speed.arithmetic.push_back(fmt::format(
        "Memory, roughly: {} of weights, gradients and optimizer + {} of activations + {} for PyTorch = {}",
        formatBytes(need.state), formatBytes(need.activations), formatBytes(runtimeBytes),
        formatBytes(*speed.memoryBytes)));
    if (!device.memoryBytes) {
        return "";
    }
    speed.fits = *speed.memoryBytes <= *device.memoryBytes;
    if (*speed.fits) {
        return fmt::format(" It fits, in about {} of the {} of memory.", formatBytes(*speed.memoryBytes),
                           formatBytes(*device.memoryBytes));
    }
    const char* remedy = need.state + runtimeBytes > *device.memoryBytes
                             ? "No batch size helps; it needs LoRA, sharding or a larger device"
                         : spec.gradCheckpointing ? "Lower the batch and raise the accumulation"
                                                  : "Lower the batch, or use gradient checkpointing";
    return fmt::format(" It does not fit: it needs about {} of memory and has {}. {}.",
                       formatBytes(*speed.memoryBytes), formatBytes(*device.memoryBytes), remedy);
}

} // namespace

ExpectedSpeed estimateSpeed(const FinetuneSpec& spec, const std::string& deviceName) {
    validate(spec);
    const Workload work = workloadOf(spec, architectureFor(spec));
    const DeviceRates device = deviceFor(spec, deviceName);
    const std::string precision = effectivePrecision(device, spec.precision);
    if (precision.empty()) {
        throw Error(fmt::format("The {} has no {} speed on record. Choose another --precision.", device.name,
                                spec.precision));
    }
    const WorkCount count = countWork(work);
    ExpectedSpeed speed = expectedSpeedOn(stepWorkOf(work, count), device, precision);
    speed.parameters = static_cast<std::int64_t>(std::min(count.parameters, 9e18));

    const auto steps =
        spec.steps != FinetuneSpec().steps ? std::optional(static_cast<double>(spec.steps)) : std::nullopt;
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
