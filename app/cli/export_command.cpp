#include "app/cli/commands.h"
#include "core/base/error.h"
#include "core/jobs/export_runs.h"

#include <memory>

namespace stepscope::cli {
namespace {

struct ExportOptions {
    std::vector<std::string> runs;
    std::string format;
    std::string table;
    std::string output;
    bool force = false;
};

ExportFormat exportFormatOf(const ExportOptions& options) {
    if (options.format == "csv") {
        return options.table == "kernels" ? ExportFormat::KernelsCsv : ExportFormat::StepsCsv;
    }
    if (!options.table.empty()) {
        throw UsageError("--table goes with --format csv only.");
    }
    return options.format == "html"     ? ExportFormat::Html
           : options.format == "chrome" ? ExportFormat::Chrome
                                        : ExportFormat::Markdown;
}

} // namespace

Command exportCommand() {
    const auto options = std::make_shared<ExportOptions>();
    return {.name = "export",
            .help = "Write a run as CSV, as a Chrome trace, as a Markdown summary, or as the HTML report",
            .options =
                {{"RUN", "A run; for Markdown and HTML, several are compared with the first", &options->runs,
                  true},
                 {"--format", "What to write", &options->format, true, {"csv", "chrome", "markdown", "html"}},
                 {"--table",
                  "For CSV: steps (the default) or kernels",
                  &options->table,
                  false,
                  {"steps", "kernels"}},
                 {"-o,--output", "The file to write, or - for standard output", &options->output, true},
                 {"--force", "Replace the file if it exists", &options->force}},
            .run = [options] {
                exportRuns(Library::standard(), options->runs, exportFormatOf(*options), options->output,
                           options->force ? IfExists::Replace : IfExists::Refuse);
                return Done;
            }};
}

} // namespace stepscope::cli
