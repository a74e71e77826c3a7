#include "app/cli/progress_line.h"
#include "app/cli/run_summary.h"
#include "app/cli/spec_options.h"
#include "core/jobs/finetune/largest_batch.h"
#include "core/jobs/finetune/spec_file.h"

#include <fmt/format.h>

namespace stepscope::cli {
namespace {

struct FinetuneOptions {
    SpecOptions spec;
    std::string specOutput;
    std::string name;
    std::string output;
};

int runFinetuneCommand(const FinetuneOptions& options) {
    FinetuneSpec spec = options.spec.validSpec();
    // Before the slow search for a batch, so that a taken name is refused at once.
    Destination destination =
        Library::standard().destination(options.name, options.output, defaultFinetuneName(spec));
    for (const std::string& warning : finetuneWarnings(spec)) {
        fmt::print(stderr, "Warning: {}\n", warning);
    }
    if (options.spec.wantsLargestBatch()) {
        const auto largest =
            findLargestBatch(spec, [](const std::string& line) { fmt::print(stderr, "{}\n", line); });
        if (!largest) {
            return cancelledExitStatus;
        }
        spec.batch = *largest;
    }
    if (!options.specOutput.empty()) {
        std::error_code ignored;
        const bool updates = std::filesystem::equivalent(options.spec.file(), options.specOutput, ignored);
        saveSpec(spec, options.specOutput, updates ? IfExists::Replace : IfExists::Refuse);
    }
    ProgressLine line;
    JobResult result;
    destination = Library::standard().withDestination(
        options.name, options.output, defaultFinetuneName(spec), [&](const Destination& place) {
            result = runJob({spec}, place, [&](const Progress& progress) { line.show(progress); });
        });
    line.clear();
    if (result.run.steps.empty()) {
        fmt::print(stderr, "stepscope: {}\nSaved, without steps, to {}\n", result.outcome.message,
                   destination.path.string());
    } else {
        printRunSummary(std::move(result.run), destination.path);
    }
    return result.outcome.status == RunStatus::Failed ? Failed : result.outcome.exitStatus;
}

} // namespace

Command finetuneCommand() {
    const auto state = std::make_shared<FinetuneOptions>();
    std::vector<Option> options = state->spec.options();
    options.push_back(
        {"--save-spec", "Also write the options to this specification file", &state->specOutput});
    options.push_back({"--name", "The run's name", &state->name});
    options.push_back({"-o,--output", "Write the run file here instead of into the library", &state->output});
    return {.name = "finetune",
            .help = "Fine-tune a model and record where its steps spend their time",
            .options = options,
            .run = [state] { return runFinetuneCommand(*state); }};
}

} // namespace stepscope::cli
