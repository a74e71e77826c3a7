#include "core/jobs/export_runs.h"

#include "core/base/error.h"
#include "core/report/chrome.h"
#include "core/report/csv.h"
#include "core/report/markdown.h"
#include "core/report/output_file.h"

namespace stepscope {
namespace {

void writeMarkdownOf(const Library& library, const std::vector<std::string>& references, std::ostream& out) {
    std::vector<Analysis> runs;
    runs.reserve(references.size());
    for (const std::string& reference : references) {
        runs.push_back(analyse(openRun(library, reference)));
    }
    out << markdownSummary(RunSet::of(std::move(runs)));
}

void writeTraceOf(const Capture& capture, std::ostream& out) {
    if (capture.run.steps.empty() && capture.timeline.tracks.empty()) {
        throw Error(capture.run.info.name + " has no steps and no kernels to put in a trace.");
    }
    writeChromeTrace(capture, out);
}

} // namespace

void exportRuns(const Library& library, const std::vector<std::string>& references, ExportFormat format,
                const std::filesystem::path& output, IfExists ifExists,
                const std::function<void()>& beforeWriting) {
    if (format != ExportFormat::Markdown && references.size() != 1) {
        throw UsageError("Only --format markdown takes several runs.");
    }
    refuseToOverwrite(references, output);
    writeOutputFile(output, ifExists, [&](std::ostream& out) {
        switch (format) {
        case ExportFormat::StepsCsv: writeStepsCsv(openRun(library, references.front()), out); break;
        case ExportFormat::KernelsCsv:
            writeKernelsCsv(summarise(openRun(library, references.front())), out);
            break;
        case ExportFormat::Chrome: writeTraceOf(openCapture(library, references.front()), out); break;
        case ExportFormat::Markdown: writeMarkdownOf(library, references, out); break;
        }
        beforeWriting();
    });
}

} // namespace stepscope
