#include "app/cli/commands.h"
#include "core/launch/diagnosis.h"
#include "core/run/resources.h"
#include "core/run/units.h"

#include <fmt/core.h>
#include <memory>
#include <nlohmann/json.hpp>

namespace stepscope::cli {
namespace {

std::string diagnosisJson(const Diagnosis& diagnosis) {
    using Json = nlohmann::ordered_json;
    const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
    const auto bytes = [](std::optional<std::int64_t> value) { return value ? Json(*value) : Json(); };
    Json gpus = Json::array();
    for (const Device& gpu : diagnosis.gpus) {
        gpus.push_back({{"name", gpu.name}, {"uuid", gpu.uuid}, {"memory_bytes", bytes(gpu.memoryBytes)}});
    }
    const Json json{{"version", productVersion()},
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
    return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

void printDiagnosis(const Diagnosis& diagnosis) {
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

} // namespace

Command doctorCommand() {
    const auto asJson = std::make_shared<bool>(false);
    return {.name = "doctor",
            .help = "Check PyTorch, the GPUs and the library, and name what is wrong",
            .options = {{"--json", "Print JSON", asJson.get()}},
            .run = [asJson] {
                const Diagnosis diagnosis = diagnoseInstallation();
                if (*asJson) {
                    fmt::print("{}\n", diagnosisJson(diagnosis));
                } else {
                    printDiagnosis(diagnosis);
                }
                return Done;
            }};
}

} // namespace stepscope::cli
