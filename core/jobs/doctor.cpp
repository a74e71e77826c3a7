#include "core/jobs/doctor.h"

#include "core/base/error.h"
#include "core/base/units.h"
#include "core/launch/exit_result.h"
#include "core/launch/runtime.h"
#include "core/library/library.h"
#include "core/sampler/gpu_monitor.h"
#include "core/sampler/machine.h"
#include "core/sampler/system_files.h"

#include <cstdlib>
#include <unistd.h>

namespace stepscope {
namespace {

constexpr Nanos torchImportTimeout = 180 * second;
constexpr std::uintmax_t minFreeDiskBytes = 200'000'000;

// Prints a table of keys and values, among whatever warnings PyTorch has.
constexpr const char* runtimeProbe = R"(
import importlib.util, platform, re, warnings
print("probe.python", platform.python_version(), flush=True)
import torch
print("probe.torch", torch.__version__)
print("probe.cuda", torch.version.cuda or "")
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print("probe.gpus", torch.cuda.device_count() if torch.cuda.is_available() else 0)
print("probe.warning", " ".join(str(caught[0].message).split()) if caught else "")
oldest = min((int(re.search("[0-9]+", name)[0]) for name in torch.cuda.get_arch_list()), default=0)
if torch.version.cuda and oldest:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    print("probe.too_old", ", ".join(sorted({card.name for card in cards if 10 * card.major + card.minor < oldest})))
    print("probe.oldest", oldest / 10)
print("probe.missing", ", ".join(name for name in ("transformers", "accelerate") if not importlib.util.find_spec(name)))
)";

std::string whyTorchSeesNoGpu(const DoctorReport& diagnosis, std::string_view warning) {
    if (diagnosis.torchCudaVersion.empty()) {
        return "this PyTorch was built without CUDA.";
    }
    if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
        return std::string("CUDA_VISIBLE_DEVICES is \"") + visible + "\".";
    }
    if (!warning.empty()) {
        return std::string(warning);
    }
    return "it needs a driver for CUDA " + diagnosis.torchCudaVersion + ", and this one is " +
           diagnosis.driverVersion +
           ". Update the driver, or build with STEPSCOPE_PYTHON naming a PyTorch that suits it.";
}

void examineRuntime(DoctorReport& diagnosis) {
    const ChildCommand probe{.label = "Python",
                             .arguments = {requireRuntimePython(), "-I", "-c", runtimeProbe}};
    const ChildEnd end = runToEnd(probe, torchImportTimeout);
    const auto probed = [&](const std::string& key) {
        return std::string(tableText(end.output, "probe." + key));
    };
    diagnosis.pythonVersion = probed("python");
    diagnosis.torchVersion = probed("torch");
    diagnosis.torchCudaVersion = probed("cuda");
    if (end.exitStatus != 0) {
        throw Error("PyTorch does not load in " + diagnosis.python.string() + ". " +
                    exitResultOf(probe, end, {}).message);
    }
    if (const std::string missing = probed("missing"); !missing.empty()) {
        diagnosis.problems.push_back(diagnosis.python.string() + " lacks " + missing +
                                     ", which fine-tuning needs " +
                                     (siblingProgram("stepscope-worker") ? " for anything but presets" : "") +
                                     ". Install it with pip.");
    }
    if (const std::string tooOld = probed("too_old"); !tooOld.empty()) {
        diagnosis.problems.push_back(
            "The " + tooOld + " is too old for the fine-tune's PyTorch, which needs compute capability " +
            probed("oldest") + " or more. Build with STEPSCOPE_PYTHON naming a PyTorch that suits it.");
    }
    diagnosis.torchSeesGpu = tableInteger(end.output, "probe.gpus") > 0;
    if (!diagnosis.gpus.empty() && !diagnosis.torchSeesGpu) {
        diagnosis.problems.push_back("There is a GPU, but the fine-tune's PyTorch cannot use it: " +
                                     whyTorchSeesNoGpu(diagnosis, probed("warning")));
    }
}

void examinePrograms(DoctorReport& diagnosis) {
    diagnosis.desktop = siblingProgram("stepscope-desktop").value_or("");
    diagnosis.worker = siblingProgram("stepscope-worker").value_or("");
    pythonPackageFolder(); // Throws where the package is missing.
}

void examineLibrary(DoctorReport& diagnosis) {
    std::error_code error;
    diagnosis.library = std::filesystem::absolute(Library::standard().folder(), error);
    std::filesystem::path existing = diagnosis.library;
    while (!std::filesystem::exists(existing, error) && existing.has_relative_path()) {
        existing = existing.parent_path();
    }
    const std::string remedy = " Set STEPSCOPE_LIBRARY to another folder.";
    if (!std::filesystem::is_directory(existing, error) || access(existing.c_str(), W_OK) != 0) {
        throw Error("Runs cannot be saved: " + existing.string() + " is not a writable folder." + remedy);
    }
    if (const auto space = std::filesystem::space(existing, error); space.available < minFreeDiskBytes) {
        throw Error("Only " + formatBytes(static_cast<double>(space.available)) +
                    " are free for the library." + remedy);
    }
}

void examineHardware(DoctorReport& diagnosis) {
    const Machine machine;
    diagnosis.cpuName = machine.cpuName();
    diagnosis.usableCores = machine.usableCores();
    diagnosis.cpuFastPrecisions = machine.fastPrecisions();
    diagnosis.memoryBytes = machine.memoryBytes();
    const GpuMonitor monitor;
    diagnosis.gpus = monitor.devices();
    diagnosis.driverVersion = monitor.driverVersion();
    if (!monitor.problem().empty()) {
        throw Error(monitor.problem());
    }
}

} // namespace

DoctorReport diagnoseInstallation() {
    DoctorReport diagnosis{.python = runtimePython()};
    for (const auto examine : {examineHardware, examineRuntime, examinePrograms, examineLibrary}) {
        try {
            examine(diagnosis);
        } catch (const Error& error) {
            diagnosis.problems.emplace_back(error.what());
        }
    }
    return diagnosis;
}

} // namespace stepscope
