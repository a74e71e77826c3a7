#include "app/cli/commands.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/resources.h"
#include "core/base/units.h"
#include "core/jobs/gpu_check.h"
#include "core/report/json.h"

#include <fmt/format.h>
#include <memory>
#include <unistd.h>

namespace stepscope::cli {
namespace {

struct DoctorOptions {
    bool json = false;
    bool gpu = false;
    std::string journals;
    std::vector<std::string> parts;
};

Json doctorJson(const DoctorReport& report) {
    Json gpus = Json::array();
    for (const Device& gpu : report.gpus) {
        gpus.push_back({{"name", gpu.name}, {"uuid", gpu.uuid}, {"memory_bytes", orNull(gpu.memoryBytes)}});
    }
    return {{"version", productVersion()},
            {"runtime",
             {{"python", report.python.string()},
              {"python_version", textOrNull(report.pythonVersion)},
              {"torch", textOrNull(report.torchVersion)},
              {"cuda", textOrNull(report.torchCudaVersion)}}},
            {"worker", textOrNull(report.worker)},
            {"desktop", textOrNull(report.desktop)},
            {"library", report.library.string()},
            {"cpu",
             {{"name", report.cpuName},
              {"usable_cores", report.usableCores},
              {"fast_precisions", report.cpuFastPrecisions},
              {"memory_bytes", orNull(report.memoryBytes)}}},
            {"driver", textOrNull(report.driverVersion)},
            {"gpus", gpus},
            {"problems", report.problems}};
}

void printDoctorReport(const DoctorReport& report) {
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
    row("Python", report.python.string() + with(", version ", report.pythonVersion));
    row("PyTorch", report.torchVersion + with(", for CUDA ", report.torchCudaVersion), "not available");
    row("Worker", report.worker, "not built");
    row("Window", report.desktop, "not built, so `open` and `report` are unavailable");
    row("Library", report.library);
    row("CPU", fmt::format("{}, {:g} usable cores{}{}", report.cpuName, report.usableCores,
                           memory(report.memoryBytes), with(", fast ", report.cpuFastPrecisions)));
    for (const Device& gpu : report.gpus) {
        row("GPU", gpu.name + memory(gpu.memoryBytes) + with(", driver ", report.driverVersion));
    }
    if (report.gpus.empty()) {
        row("GPU", "none found through NVIDIA's driver; runs use the CPU");
    }
    fmt::print("\n{}\n", report.problems.empty() ? "No problems found." : "Problems:");
    for (const std::string& problem : report.problems) {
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
Json checkGpu(const DoctorReport& report, const DoctorOptions& options) {
    std::FILE* lines = options.json ? stderr : stdout;
    if (const std::string obstacle = gpuCheckObstacle(report); !obstacle.empty()) {
        fmt::print(lines, "skipped: {}\n", obstacle);
        return {{"status", "skipped"}, {"reason", obstacle}};
    }
    const std::filesystem::path folder = newEvidenceFolder();
    fmt::print(stderr, "Checking the GPU, which takes a few minutes. The runs go to {}\n", folder.string());
    Json result{{"status", "passed"}, {"runs", folder.string()}, {"checks", Json::array()}};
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
    const DoctorReport report = diagnoseInstallation();
    Json json = doctorJson(report);
    if (!options.json) {
        printDoctorReport(report);
    }
    if (options.gpu) {
        json["gpu_check"] = checkGpu(report, options);
    }
    if (options.json) {
        printJson(json);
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
