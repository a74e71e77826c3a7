#include "core/jobs/estimate.h"

#include "core/analysis/speed/speed_model.h"
#include "core/base/files.h"
#include "core/base/shell_words.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/jobs/finetune/engine_command.h"
#include "core/sampler/machine.h"

#include <cmath>
#include <cstdio>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stepscope {
namespace {

struct CommandOutput {
    bool succeeded = false;
    std::string text;
};

/// Uses popen because ChildProcess must be the only child, and the desktop program has others.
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
    const auto measurement =
        nlohmann::json::parse(output.text.substr(std::min(start, output.text.size())), nullptr, false);
    if (!output.succeeded || !measurement.is_object()) {
        throw Error(std::string(trimmed(output.text)) +
                    " Name a device with --gpu to estimate without measuring.");
    }
    DeviceRates device{.name = measurement.value("gpu", ""),
                       .memoryBytes = measurement.value("memory_bytes", 0.0),
                       .measured = true,
                       .source = "a matrix multiply measured just now"};
    if (device.name.empty()) {
        device.name = machine.cpuName();
        device.kind = DeviceKind::Cpu;
        device.memoryBytes = machine.memoryBytes();
    }
    for (const auto& [key, figure] : measurement.items()) {
        if (figure.is_number() && key != "memory_bytes") {
            device.flops[key] = figure.get<double>();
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

} // namespace

ExpectedSpeed estimateSpeed(const FinetuneSpec& spec, const std::string& device, bool givesTotal) {
    validate(spec);
    const Architecture model = architectureFor(spec);
    return estimateSpeed(spec, model, deviceFor(spec, device), givesTotal);
}

} // namespace stepscope
