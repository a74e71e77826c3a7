#include "core/launch/collector_setup.h"

#include "core/launch/runtime.h"

#include <cstdlib>
#include <unistd.h>

namespace stepscope {
namespace {

std::string collectorObstacle(const std::filesystem::path& collector) {
    if (const char* other = std::getenv("CUDA_INJECTION64_PATH"); other != nullptr && *other != '\0') {
        return "CUDA_INJECTION64_PATH already names another tool";
    }
    if (std::getenv("KINETO_USE_DAEMON") != nullptr) {
        return "with KINETO_USE_DAEMON set, PyTorch's profiler holds CUPTI";
    }
    return access(collector.c_str(), R_OK) == 0 ? "" : collector.string() + " is missing";
}

} // namespace

ChildCommand withCollector(ChildCommand command, std::string_view kernelsMode, JournalWriter& journal) {
    if (!kernelsMode.starts_with("cupti")) {
        return command;
    }
    const std::filesystem::path collector = supportFolder() / "libstepscope-collector.so";
    if (const std::string obstacle = collectorObstacle(collector); !obstacle.empty()) {
        journal.note("collector_absent", "The CUPTI collector did not run: " + obstacle + ".");
        return command;
    }
    journal.fact(FactKey::Collector, std::string(kernelsMode));
    command.environment["CUDA_INJECTION64_PATH"] = command.environment["STEPSCOPE_COLLECTOR"] = collector;
    if (kernelsMode == "cupti-all") {
        command.environment["STEPSCOPE_CUPTI_SECONDS"] = "0";
    }
    return command;
}

} // namespace stepscope
