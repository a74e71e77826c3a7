#include "core/jobs/export_runs.h"

#include "core/base/error.h"
#include "core/jobs/try_fix.h"
#include "core/report/chrome.h"
#include "core/report/csv.h"
#include "core/report/html.h"
#include "core/report/markdown.h"
#include "core/report/output_file.h"
#include "core/store/run_file.h"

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

RunSet openForReport(const Library& library, const std::vector<std::string>& references) {
    constexpr std::size_t maxRuns = 8;
    if (references.empty() || references.size() > maxRuns) {
        throw UsageError("A report takes one to eight runs.");
    }
    const TemporaryFolder scratch;
    std::vector<ShownRun> runs;
    for (const std::string& reference : references) {
        // The host's work in a dip is read from a run file's timeline.
        std::filesystem::path path =
            isRunFile(reference) ? std::filesystem::path(reference) : library.find(reference).value_or("");
        if (path.empty()) {
            path = scratch.path() / std::to_string(runs.size());
            writeRunFile(path, openCapture(library, reference));
        }
        runs.push_back(
            {.loaded = loadedRun(path, openRun(library, path)), .colour = static_cast<int>(runs.size())});
    }
    return RunSet(std::move(runs));
}

void exportRuns(const Library& library, const std::vector<std::string>& references, ExportFormat format,
                const std::filesystem::path& output, IfExists ifExists,
                const std::function<void()>& beforeWriting) {
    if (format != ExportFormat::Markdown && format != ExportFormat::Html && references.size() != 1) {
        throw UsageError("Only --format markdown and html take several runs.");
    }
    refuseToOverwrite(references, output);
    writeOutputFile(output, ifExists, [&](std::ostream& out) {
        switch (format) {
        case ExportFormat::StepsCsv: writeStepsCsv(openRun(library, references.front()), out); break;
        case ExportFormat::KernelsCsv:
            writeKernelsCsv(summarise(openRun(library, references.front())), out);
            break;
        case ExportFormat::Chrome: writeTraceOf(openCapture(library, references.front()), out); break;
        case ExportFormat::Html:
            out << htmlReport(openForReport(library, references), describeTriedFix);
            break;
        case ExportFormat::Markdown: writeMarkdownOf(library, references, out); break;
        }
        beforeWriting();
    });
}

} // namespace stepscope
