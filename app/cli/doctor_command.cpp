#include "app/cli/commands.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/resources.h"
#include "core/base/units.h"
#include "core/jobs/gpu_check.h"

#include <fmt/core.h>
#include <memory>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace stepscope::cli {
namespace {

using DoctorJson = nlohmann::ordered_json;

struct DoctorOptions {
    bool json = false;
    bool gpu = false;
    std::string journals;
    std::vector<std::string> parts;
};

DoctorJson diagnosisJson(const DoctorReport& diagnosis) {
    using Json = DoctorJson;
    const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
    const auto bytes = [](std::optional<std::int64_t> value) { return value ? Json(*value) : Json(); };
    Json gpus = Json::array();
    for (const Device& gpu : diagnosis.gpus) {
        gpus.push_back({{"name", gpu.name}, {"uuid", gpu.uuid}, {"memory_bytes", bytes(gpu.memoryBytes)}});
    }
    return {{"version", productVersion()},
            {"runtime",
             {{"python", diagnosis.python.string()},
              {"python_version", text(diagnosis.pythonVersion)},
              {"torch", text(diagnosis.torchVersion)},
              {"cuda", text(diagnosis.torchCudaVersion)}}},
            {"worker", text(diagnosis.worker)},
            {"desktop", text(diagnosis.desktop)},
            {"library", diagnosis.library.string()},
            {"cpu",
             {{"name", diagnosis.cpuName},
              {"usable_cores", diagnosis.usableCores},
              {"fast_precisions", diagnosis.cpuFastPrecisions},
              {"memory_bytes", bytes(diagnosis.memoryBytes)}}},
            {"driver", text(diagnosis.driverVersion)},
            {"gpus", gpus},
            {"problems", diagnosis.problems}};
}

void printDiagnosis(const DoctorReport& diagnosis) {
    const auto row = [](std::string_view label, const std::string& value, std::string_view absent = {}) {
        fmt::print("{:<10} {}\n", label, value.empty() ? absent : value);
    };
    const auto with = [](const std::string& before, const std::string& value) {
        return value.empty() ? "" : before + value;
    };
    const auto memory = [](std::optional<std::int64_t> bytes) {
        return bytes ? ", " + formatBytes(static_cast<double>(*bytes)) : "";
    };
    row("Stepscope", std::string(productVersion()));
    row("Python", diagnosis.python.string() + with(", version ", diagnosis.pythonVersion));
    row("PyTorch", diagnosis.torchVersion + with(", for CUDA ", diagnosis.torchCudaVersion), "not available");
    row("Worker", diagnosis.worker, "not built");
    row("Window", diagnosis.desktop, "not built, so `open` and `report` are unavailable");
    row("Library", diagnosis.library);
    row("CPU", fmt::format("{}, {:g} usable cores{}{}", diagnosis.cpuName, diagnosis.usableCores,
                           memory(diagnosis.memoryBytes), with(", fast ", diagnosis.cpuFastPrecisions)));
    for (const Device& gpu : diagnosis.gpus) {
        row("GPU", gpu.name + memory(gpu.memoryBytes) + with(", driver ", diagnosis.driverVersion));
    }
    if (diagnosis.gpus.empty()) {
        row("GPU", "none found through NVIDIA's driver; runs use the CPU");
    }
    fmt::print("\n{}\n", diagnosis.problems.empty() ? "No problems found." : "Problems:");
    for (const std::string& problem : diagnosis.problems) {
        fmt::print("  - {}\n", problem);
    }
}

std::filesystem::path newEvidenceFolder() {
    std::string folder = std::filesystem::temp_directory_path() / "stepscope-gpu-check-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) {
        failOn(folder, lastSystemError());
    }
    return folder;
}

/// Also prints each result as it comes.
DoctorJson checkGpu(const DoctorReport& diagnosis, const DoctorOptions& options) {
    std::FILE* lines = options.json ? stderr : stdout;
    if (const std::string obstacle = gpuCheckObstacle(diagnosis); !obstacle.empty()) {
        fmt::print(lines, "skipped: {}\n", obstacle);
        return {{"status", "skipped"}, {"reason", obstacle}};
    }
    const std::filesystem::path folder = newEvidenceFolder();
    fmt::print(stderr, "Checking the GPU, which takes a few minutes. The runs go to {}\n", folder.string());
    DoctorJson result{{"status", "passed"}, {"runs", folder.string()}, {"checks", DoctorJson::array()}};
    runGpuCheck({folder, options.journals, options.parts}, [&](const CheckResult& check) {
        const char* status = !check.passed ? "skipped" : (*check.passed ? "passed" : "failed");
        fmt::print(lines, "{}: {}. {}\n", status, check.name, check.detail);
        std::fflush(lines);
        result["checks"].push_back({{"name", check.name}, {"status", status}, {"detail", check.detail}});
        if (check.passed == false) {
            result["status"] = "failed";
        }
    });
    return result;
}

void prepareJournalFolder(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error || access(folder.c_str(), W_OK) != 0) {
        failOn(folder, "cannot take the journals: " + (error ? error.message() : lastSystemError()));
    }
}

int runDoctor(const DoctorOptions& options) {
    if (!options.gpu && !(options.journals.empty() && options.parts.empty())) {
        throw UsageError("--journals and --only need --gpu.");
    }
    if (!options.journals.empty()) {
        prepareJournalFolder(options.journals);
    }
    const DoctorReport diagnosis = diagnoseInstallation();
    DoctorJson json = diagnosisJson(diagnosis);
    if (!options.json) {
        printDiagnosis(diagnosis);
    }
    if (options.gpu) {
        json["gpu_check"] = checkGpu(diagnosis, options);
    }
    if (options.json) {
        fmt::print("{}\n", json.dump(2, ' ', false, DoctorJson::error_handler_t::replace));
    }
    return options.gpu && json["gpu_check"]["status"] == "failed" ? Failed : Done;
}

} // namespace

Command doctorCommand() {
    const auto options = std::make_shared<DoctorOptions>();
    return {.name = "doctor",
            .help = "Check PyTorch, the GPUs and the library, and name what is wrong",
            .options = {{"--gpu", "Also check GPU measurements against known work (a few minutes)",
                         &options->gpu},
                        {"--journals", "With --gpu: keep each run's journals in this folder, as a zip file",
                         &options->journals},
                        {.names = "--only",
                         .help = "With --gpu: run only this part; may be repeated",
                         .target = &options->parts,
                         .choices = gpuCheckParts()},
                        {"--json", "Print JSON", &options->json}},
            .run = [options] { return runDoctor(*options); }};
}

} // namespace stepscope::cli
