#include "app/cli/commands.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/jobs/export_runs.h"
#include "core/launch/runtime.h"

#include <unistd.h>

#include <algorithm>
#include <memory>

// `open` and a PDF `report` hand over to the desktop program, so that this one needs no Qt.
namespace stepscope::cli {
namespace {

[[noreturn]] void execDesktop(std::vector<std::string> arguments, const std::vector<std::string>& runs) {
    const auto program = siblingProgram("stepscope-desktop");
    if (!program) {
        throw Error(
            "This build has no stepscope-desktop, which draws the window and the PDF. Without it, use "
            "`stepscope report RUN -o FILE.html` or `stepscope export RUN --format markdown -o FILE`.");
    }
    arguments.insert(arguments.begin(), program->string());
    arguments.emplace_back("--");
    arguments.insert(arguments.end(), runs.begin(), runs.end());
    std::vector<char*> pointers(arguments.size() + 1, nullptr);
    std::ranges::transform(arguments, pointers.begin(), [](std::string& word) { return word.data(); });
    execv(pointers.front(), pointers.data());
    failOn(*program, "does not start: " + lastSystemError());
}

} // namespace

Command openCommand() {
    const auto runs = std::make_shared<std::vector<std::string>>();
    return {.name = "open",
            .help = "Open the window, with these runs side by side",
            .options = {{"RUN", "Runs, or traces to import; the first is the baseline", runs.get()}},
            .run = [runs]() -> int { execDesktop({}, *runs); }};
}

Command reportCommand() {
    struct ReportOptions {
        std::vector<std::string> runs;
        std::string output;
        std::string paper = "a4";
        bool force = false;
    };
    const auto options = std::make_shared<ReportOptions>();
    return {.name = "report",
            .help = "Write a PDF or HTML report on up to eight runs; it needs no display",
            .options = {{"RUN", "The runs; the first is the baseline", &options->runs, true},
                        {"-o,--output", "The file to write: a page if it ends in .html, else a PDF",
                         &options->output, true},
                        {"--paper", "The page size (default: a4)", &options->paper, false, {"a4", "letter"}},
                        {"--force", "Replace the file if it exists", &options->force}},
            .run = [options]() -> int {
                const std::string suffix =
                    lowercase(std::filesystem::path(options->output).extension().string());
                if (suffix == ".html" || suffix == ".htm") {
                    exportRuns(Library::standard(), options->runs, ExportFormat::Html, options->output,
                               options->force ? IfExists::Replace : IfExists::Refuse);
                    return Done;
                }
                std::vector arguments{"--report=" + options->output, "--paper=" + options->paper};
                if (options->force) {
                    arguments.emplace_back("--force");
                }
                execDesktop(arguments, options->runs);
            }};
}

} // namespace stepscope::cli
