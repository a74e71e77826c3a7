#include "core/launch/finetune/engine_command.h"

#include "core/launch/runtime.h"
#include "core/run/error.h"

namespace stepscope {

std::filesystem::path requireWorker() {
    const auto worker = siblingProgram("stepscope-worker");
    if (!worker) {
        throw Error("stepscope-worker is not beside this program. Run ./run to build it.");
    }
    return *worker;
}

ChildCommand engineCommand(const PreparedJob& job) {
    std::vector<std::string> arguments = toArguments(job.spec);
    arguments.insert(arguments.begin(), {requireWorker(), "train", job.folder});
    return {.label = "The worker", .arguments = arguments};
}

} // namespace stepscope
