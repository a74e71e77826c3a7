#include "core/library/import.h"

#include "core/base/byte_stream.h"
#include "core/base/error.h"
#include "core/base/json_scanner.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"
#include "core/import/chrome_trace.h"
#include "core/import/gpu_log.h"
#include "core/import/merge_runs.h"
#include "core/import/nsight.h"
#include "core/import/trainer_logs.h"
#include "core/import/zip.h"
#include "core/ingest/ingest.h"
#include "core/ingest/recording.h"
#include "core/store/database.h"
#include "core/store/run_file.h"
#include "core/trace/capture_builder.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

enum class Format { RunFile, Sqlite, NsightReport, Zip, Journal, TrainerState, ChromeTrace, GpuLog, Unknown };

Format formatOf(const fs::path& path) {
    const std::string bytes = readFileStart(path, 64);
    if (startsLikeSqlite(bytes)) {
        return isRunFile(path) ? Format::RunFile : Format::Sqlite;
    }
    if (looksLikeZip(bytes)) {
        return Format::Zip;
    }
    if (bytes.starts_with("NVIDIA Tegra Profiler") || path.extension() == ".nsys-rep" ||
        path.extension() == ".qdrep") {
        return Format::NsightReport;
    }
    using Recogniser = bool (*)(std::string_view);
    constexpr std::array<std::pair<Format, Recogniser>, 4> recognisers{
        {{Format::Journal, looksLikeJournal},
         {Format::TrainerState, looksLikeTrainerState},
         {Format::ChromeTrace, looksLikeChromeTrace},
         {Format::GpuLog, looksLikeGpuLog}}};
    const std::string start = readTextStart(path, 1);
    for (const auto& [format, recognises] : recognisers) {
        if (recognises(start)) {
            return format;
        }
    }
    return Format::Unknown;
}

Capture readTraces(const std::vector<fs::path>& files, const ImportProgress& progress) {
    std::vector<Trace> traces;
    for (const fs::path& file : files) {
        const auto done = static_cast<double>(traces.size());
        traces.push_back(readChromeTrace(file, [&](double share) {
            if (progress) {
                progress((done + share) / static_cast<double>(files.size()));
            }
        }));
    }
    return captureOfTraces(std::move(traces));
}

/// A console log can start with anything, and a trace with a long value before its events.
Capture readUnrecognised(const fs::path& path, const ImportProgress& progress) {
    ByteStream stream(path);
    std::string start;
    stream.appendTo(start);
    if (stream.endedEarly() || trimmed(start).empty()) {
        failOn(path, stream.endedEarly() ? "is a damaged gzip file" : "is empty");
    }
    if (path.extension() == runFileExtension) {
        readRunHeader(path);
    }
    if (!contains(start, std::string_view("\0\0", 2))) {
        if (auto log = readConsoleLog(path)) {
            return std::move(*log);
        }
        if (JsonScanner(start).peek() == '{' || trimmed(start).starts_with("[{") || trimmed(start) == "[]") {
            return readTraces({path}, progress);
        }
    }
    failOn(path,
           "is not in a format that Stepscope reads: a PyTorch or XLA trace, an Nsight Systems SQLite "
           "export, an "
           "nvidia-smi log with GPU utilisation, trainer_state.json, a console log with a progress bar or "
           "train_runtime, or Stepscope's own files");
}

Capture readFile(const fs::path& path, Format format, const ImportProgress& progress) {
    switch (format) {
    case Format::RunFile:
        return readRunHeader(path).info.status == RunStatus::Running
                   ? resumeRecording(path)
                   : Capture{readRun(path), readTimeline(path)};
    case Format::Sqlite: return readNsightExport(path);
    case Format::NsightReport:
        failOn(path,
               "is an Nsight Systems report, whose format is closed. Export it, and open the .sqlite file: " +
                   shellJoin({"nsys", "export", "--type", "sqlite", path.string()}));
    case Format::Journal: return ingest({readJournal(path)});
    case Format::TrainerState: return readTrainerState(path);
    case Format::ChromeTrace: return readTraces({path}, progress);
    case Format::GpuLog: return readGpuLog(path);
    default: return readUnrecognised(path, progress);
    }
}

using FilesByFormat = std::map<Format, std::vector<fs::path>>;

/// The richest kind of file in the folder makes the run.
Capture readMainFiles(const fs::path& folder, FilesByFormat& files, const ImportProgress& progress) {
    if (files.contains(Format::Journal)) {
        return ingest(readJournals(files[Format::Journal]));
    }
    if (files.contains(Format::ChromeTrace)) {
        return readTraces(files[Format::ChromeTrace], progress);
    }
    if (files.contains(Format::RunFile)) {
        return mergeRunFiles(files[Format::RunFile]);
    }
    if (files.contains(Format::TrainerState)) {
        // Trainer's output folder has its results beside the state, and a state in each checkpoint.
        return readTrainerState(std::ranges::max(files[Format::TrainerState], {},
                                                 [](const fs::path& file) { return fs::file_size(file); }));
    }
    for (const Format format : {Format::Sqlite, Format::GpuLog, Format::NsightReport}) {
        if (files.contains(format)) {
            if (files[format].size() > 1) {
                failOn(folder, "holds several recordings. A folder is one run; import each by its file.");
            }
            const fs::path file = files[format].front();
            files.erase(format);
            return readFile(file, format, progress);
        }
    }
    failOn(folder, "holds no traces, journals or logs that Stepscope reads");
}

FilesByFormat filesByFormat(const std::vector<fs::path>& paths) {
    FilesByFormat files;
    for (const fs::path& file : paths) {
        files[formatOf(file)].push_back(file);
    }
    return files;
}

Capture readFolder(const fs::path& folder, FilesByFormat files, const ImportProgress& progress) {
    Capture capture = readMainFiles(folder, files, progress);
    if (files[Format::GpuLog].size() == 1 && capture.run.gpuSamples.empty()) {
        try {
            attachGpuLog(capture.run, files[Format::GpuLog].front());
        } catch (const Error&) {
            capture.run.addNote("unattached_log", files[Format::GpuLog].front().filename().string() +
                                                      " is not of this run, and was left out.");
        }
    }
    // A rank's trace that is damaged past recognition must not go missing unnoticed.
    for (const fs::path& file : files[Format::Unknown]) {
        if (files.contains(Format::ChromeTrace) && contains(file.filename().string(), ".json")) {
            capture.run.addNote("unread_file",
                                file.filename().string() + " is not a readable trace, and was left out.");
        }
    }
    return capture;
}

/// Errors name the archive, since the unpacked files are gone by the time that anyone reads them.
Capture readZips(const std::vector<fs::path>& archives, const fs::path& shownAs,
                 const ImportProgress& progress) {
    const TemporaryFolder unpacked;
    for (std::size_t index = 0; index < archives.size(); ++index) {
        extractZip(archives[index], unpacked.path() / std::to_string(index));
    }
    try {
        return readFolder(unpacked.path(), filesByFormat(filesIn(unpacked.path(), 3)), progress);
    } catch (const Error& error) {
        const std::string message = error.what();
        const std::string prefix = unpacked.path().string();
        if (!message.starts_with(prefix)) {
            throw;
        }
        throw Error(shownAs.string() + message.substr(message.find_first_of(
                                           "/:", prefix.size() + (message[prefix.size()] == '/' ? 1 : 0))));
    }
}

Capture readPath(const fs::path& path, const ImportProgress& progress) {
    if (!fs::is_directory(path)) {
        const Format format = formatOf(path);
        return format == Format::Zip ? readZips({path}, path, progress) : readFile(path, format, progress);
    }
    FilesByFormat files = filesByFormat(filesIn(path, 3));
    // PyTorch's checkpoints are zip files too.
    std::erase_if(files[Format::Zip], [](const fs::path& file) {
        return !containsAny(readFileStart(file, 512), {".journal", ".json"});
    });
    const bool onlyZips = !files[Format::Zip].empty() && !files.contains(Format::Journal) &&
                          !files.contains(Format::ChromeTrace);
    return onlyZips ? readZips(files[Format::Zip], path, progress)
                    : readFolder(path, std::move(files), progress);
}

std::string defaultName(const fs::path& path) {
    const fs::path whole = fs::absolute(path).lexically_normal();
    std::string name = (whole.has_filename() ? whole : whole.parent_path()).filename().string();
    for (const std::string_view ending : {".gz", ".zip", ".json", ".trace", ".pt", ".sqlite", ".csv", ".log",
                                          ".txt", ".journal", ".stepscope"}) {
        if (name.size() > ending.size() && lowercase(name).ends_with(ending)) {
            name.resize(name.size() - ending.size());
        }
    }
    return validUtf8(name);
}

void nameAfter(RunInfo& info, const fs::path& path) {
    info.name = info.name.empty() ? defaultName(path) : info.name;
    const fs::path file = (path.has_filename() ? path : path.parent_path()).filename();
    info.source = info.source.empty() ? validUtf8(file.string()) : info.source;
}

} // namespace

Capture importPath(const fs::path& path, const ImportProgress& progress) {
    try {
        Capture capture = readPath(path, progress);
        nameAfter(capture.run.info, path);
        return capture;
    } catch (const fs::filesystem_error& error) {
        failOn(path, "cannot be read: " + error.code().message());
    }
}

Capture importFiles(const std::vector<fs::path>& files) {
    const FilesByFormat byFormat = filesByFormat(files);
    const Format main = byFormat.begin()->first;
    for (const auto& [format, paths] : byFormat) {
        if (format == Format::Unknown || (format != main && format != Format::GpuLog)) {
            failOn(paths.front(), "cannot be one run with the other files. Import it by itself.");
        }
    }
    Capture capture = main == Format::Zip
                          ? readZips(byFormat.at(main), files.front(), {})
                          : readFolder(fs::absolute(files.front()).parent_path(), byFormat, {});
    nameAfter(capture.run.info, files.front());
    return capture;
}

} // namespace stepscope
