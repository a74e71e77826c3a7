#include "app/cli/commands.h"
#include "app/cli/run_summary.h"
#include "core/base/error.h"
#include "core/jobs/node_group.h"
#include "core/jobs/record_job.h"
#include "core/jobs/tune/appliable.h"

#include <cstdio>
#include <limits>

namespace stepscope::cli {
namespace {

struct RecordOptions {
    static constexpr std::int64_t noLimit = std::numeric_limits<std::int64_t>::max();

    RecordRequest request;
    std::int64_t steps = noLimit;
    std::string name;
    std::string output;
};

int runRecord(RecordOptions options) {
    RecordRequest& request = options.request;
    if (request.command.empty()) {
        throw UsageError("Name the command to record, as in: stepscope record -- python train.py");
    }
    if (options.steps < 1) {
        throw UsageError("--steps must be at least 1.");
    }
    if (options.steps != RecordOptions::noLimit) {
        request.stepLimit = options.steps;
    }
    request.applied = appliedChanges(request.applied);
    JobResult result;
    std::filesystem::path runFile;
    const Library library = Library::standard();
    if (const auto group = request.host.empty() ? nodeGroupOf(request.command) : std::nullopt) {
        NodeResult node = recordAsNode(request, *group, library, options.name, options.output);
        result = std::move(node.job);
        runFile = node.runFile;
    } else {
        const auto record = [&](const Destination& place) { result = runJob({request}, place); };
        runFile =
            library.withDestination(options.name, options.output, defaultRecordName(request.command), record)
                .path;
    }
    if (!result.problem.empty()) {
        std::fprintf(stderr, "stepscope: %s\n", result.problem.c_str());
    }
    const bool hasEnded = result.isSaved && result.outcome.status == RunStatus::Complete;
    const std::string unapplied = hasEnded ? describeUnapplied(request.applied, result.run) : "";
    if (result.isSaved && result.run.steps.empty()) {
        std::fprintf(stderr, "Saved, without steps, to %s\n", runFile.c_str());
    } else if (result.isSaved) {
        printRunSummary(std::move(result.run), runFile);
    }
    if (!unapplied.empty()) {
        throw Error(unapplied);
    }
    return result.outcome.exitStatus;
}

} // namespace

Command recordCommand() {
    const auto options = std::make_shared<RecordOptions>();
    return {
        .name = "record",
        .help = "Record your own training script, unchanged: record -- python train.py --its --flags",
        .options = {{"--steps", "End the script cleanly after this many steps", &options->steps},
                    {.names = "--kernels",
                     .help = "window (the default) profiles a few steps; cupti keeps every GPU kernel for "
                             "ten minutes, and cupti-all for the whole run",
                     .target = &options->request.kernels,
                     .choices = {"off", "window", "cupti", "cupti-all"}},
                    {"--apply", "Make a change from outside, as in loader_workers=4; repeat it for several",
                     &options->request.applied},
                    {"--no-source", "Store none of the script's source lines", &options->request.omitsSource},
                    {"--on", "Record on HOST or in HOST:FOLDER, through your own ssh",
                     &options->request.host},
                    {"--name", "The run's name", &options->name},
                    {"-o,--output", "Write the run file here instead of into the library", &options->output},
                    {"COMMAND", "After --: the command that starts the training", &options->request.command}},
        .run = [options] { return runRecord(*options); }};
}

} // namespace stepscope::cli
