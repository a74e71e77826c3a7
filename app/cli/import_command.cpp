#include "app/cli/commands.h"
#include "app/cli/run_summary.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/library/open_run.h"
#include "core/report/text_layout.h"

#include <algorithm>
#include <fstream>
#include <iostream>

namespace stepscope::cli {
namespace {

struct ImportOptions {
    std::vector<std::string> paths;
    std::string name;
    std::string output;
    std::string attachTo;
    std::string bar;
};

void report(Run run, const std::filesystem::path& path) {
    printRunSummary(std::move(run), path);
    std::puts(path.c_str());
}

void importAsOneRun(const std::vector<std::filesystem::path>& paths, const ImportOptions& options) {
    Capture capture = paths.size() == 1 ? importPath(paths.front(), {}, options.bar) : importFiles(paths);
    const Destination destination = saveRun(Library::standard(), capture, options.name, options.output);
    report(std::move(capture.run), destination.path);
}

int attachLog(const std::vector<std::filesystem::path>& paths, const ImportOptions& options) {
    if (paths.size() > 1 || !options.name.empty() || !options.output.empty()) {
        throw UsageError("--attach takes one log, and neither --name nor -o.");
    }
    const std::filesystem::path path = attachToRun(Library::standard(), options.attachTo, paths.front());
    report(openRun(Library::standard(), path), path);
    return Done;
}

int runImport(const ImportOptions& options) {
    std::optional<TemporaryFolder> pasted;
    std::vector<std::filesystem::path> paths(options.paths.begin(), options.paths.end());
    if (const auto dash = std::ranges::find(paths, "-"); dash != paths.end()) {
        *dash = pasted.emplace().path() / "pasted";
        std::ofstream(*dash, std::ios::binary) << std::cin.rdbuf();
    }
    if (!options.attachTo.empty()) {
        return attachLog(paths, options);
    }
    if (paths.size() == 1 || !options.name.empty() || !options.output.empty()) {
        importAsOneRun(paths, options);
        return Done;
    }
    int status = Done;
    for (const std::filesystem::path& path : paths) {
        try {
            importAsOneRun({path}, options);
        } catch (const Error& error) {
            printText(std::string("stepscope: ") + error.what() + "\n", stderr);
            status = Failed;
        }
    }
    return status;
}

} // namespace

Command importCommand() {
    const auto options = std::make_shared<ImportOptions>();
    return {
        "import",
        "Save a trace, a log or a recording's zip as a run",
        {{"PATH",
          "Files or folders, each a run, or - for standard input. With --name or -o, all make one run",
          &options->paths, true},
         {"--name", "The run's name", &options->name},
         {"-o,--output", "Write the run file here instead of into the library", &options->output},
         {"--attach", "Add an nvidia-smi log to this run instead of making a new one", &options->attachTo},
         {"--bar", "In a console log, the training bar's number or a part of its label", &options->bar}},
        [options] { return runImport(*options); }};
}

} // namespace stepscope::cli
