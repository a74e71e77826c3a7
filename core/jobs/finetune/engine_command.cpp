#include "core/jobs/finetune/engine_command.h"

#include "core/base/error.h"
#include "core/launch/runtime.h"

#include <algorithm>
#include <iterator>

namespace stepscope {
namespace {

std::vector<std::string> torchrunArguments(const FinetuneSpec& spec) {
    std::vector<std::string> arguments{"--nproc-per-node", std::to_string(spec.processes)};
    if (spec.machines == 1) {
        arguments.insert(arguments.end(), {"--standalone", "--local-addr", "127.0.0.1"});
        return arguments;
    }
    const std::size_t colon = spec.rendezvous.rfind(':');
    arguments.insert(arguments.end(),
                     {"--nnodes", std::to_string(spec.machines), "--node-rank",
                      std::to_string(spec.machineRank), "--master-addr", spec.rendezvous.substr(0, colon),
                      "--master-port", spec.rendezvous.substr(colon + 1)});
    return arguments;
}

ChildCommand pythonEngineCommand(const PreparedJob& job) {
    const FinetuneSpec& spec = job.spec;
    const bool distributed = spec.processes * spec.machines > 1;
    ChildCommand command = pythonModuleCommand("The " + spec.engine + " engine",
                                               distributed ? "torch.distributed.run" : "stepscope.engines");
    if (distributed) {
        std::ranges::copy(torchrunArguments(spec), std::back_inserter(command.arguments));
        command.arguments.insert(command.arguments.end(), {"-m", "stepscope.engines"});
    }
    command.arguments.push_back(job.folder);
    command.environment["PYTHONPATH"].insert(0, (pythonPackageFolder() / "stepscope/_boot:").string());
    command.environment["STEPSCOPE_KERNELS"] = spec.kernels;
    // This limit is never reached. It lets the recorder fit its profiler window into a short run.
    command.environment["STEPSCOPE_MAX_STEPS"] = std::to_string(spec.steps + 1);
    return command;
}

} // namespace

std::filesystem::path requireWorker() {
    const auto worker = siblingProgram("stepscope-worker");
    if (!worker) {
        throw Error("stepscope-worker is not beside this program. "
                    "The wheel has none; ./run in a checkout builds it.");
    }
    return *worker;
}

ChildCommand engineCommand(const PreparedJob& job) {
    if (job.spec.engine != "libtorch") {
        return pythonEngineCommand(job);
    }
    std::vector<std::string> arguments = toArguments(job.spec);
    arguments.insert(arguments.begin(), {requireWorker(), "train", job.folder});
    return {.label = "The worker", .arguments = arguments};
}

} // namespace stepscope
