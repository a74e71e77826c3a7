#include "core/library/import.h"

#include "core/base/byte_stream.h"
#include "core/base/error.h"
#include "core/base/json_scanner.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"
#include "core/import/chrome_trace.h"
#include "core/import/gpu_log.h"
#include "core/import/memory_snapshot.h"
#include "core/import/merge_runs.h"
#include "core/import/nsight.h"
#include "core/import/training_logs.h"
#include "core/import/unread_kinds.h"
#include "core/import/zip.h"
#include "core/ingest/ingest.h"
#include "core/ingest/recording.h"
#include "core/run/steps.h"
#include "core/store/database.h"
#include "core/store/run_file.h"
#include "core/trace/capture_builder.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<fs::path>;

struct FileStart {
    fs::path path;
    std::string bytes; ///< As stored.
    std::string text;  ///< Gunzipped, and as UTF-8.
};

struct Importer {
    std::string_view name;
    bool (*recognises)(const FileStart&);
    Capture (*read)(const Paths&, const ImportProgress&);
    int folderPriority = 0;    ///< The highest in a folder makes its run. 0 never does.
    bool takesSeveral = false; ///< Whether its files in a folder are parts of one run.
};

template <auto looksRight>
bool byText(const FileStart& file) {
    return looksRight(file.text);
}

template <auto read>
Capture oneFile(const Paths& files, const ImportProgress& /*progress*/) {
    return read(files.front());
}

Capture readTraces(const Paths& files, const ImportProgress& progress) {
    std::vector<Trace> traces;
    double done = 0;
    for (const fs::path& file : files) {
        const auto report = [&](double share) {
            if (progress) {
                progress((done + share) / static_cast<double>(files.size()));
            }
        };
        std::ranges::move(readChromeTraces(file, report), std::back_inserter(traces));
        ++done;
    }
    return captureOfTraces(std::move(traces));
}

Capture readRunFiles(const Paths& files, const ImportProgress& /*progress*/) {
    if (files.size() > 1) {
        return mergeRunFiles(files);
    }
    return readRunHeader(files[0]).info.status == RunStatus::Running ? resumeRecording(files[0])
                                                                     : readCapture(files[0]);
}

/// Trainer's output folder has its results beside the state, and a state in each checkpoint.
Capture readLargestState(const Paths& files, const ImportProgress& /*progress*/) {
    return readTrainerState(
        std::ranges::max(files, {}, [](const fs::path& file) { return fs::file_size(file); }));
}

bool isNsightReport(const FileStart& file) {
    return file.bytes.starts_with("NVIDIA Tegra Profiler") || file.path.extension() == ".nsys-rep" ||
           file.path.extension() == ".qdrep";
}

Capture refuseNsightReport(const fs::path& path) {
    failOn(path,
           "is an Nsight Systems report, whose format is closed. Export it, and open the .sqlite file: " +
               shellJoin({"nsys", "export", "--type", "sqlite", path.string()}));
}

/// A console log can start with anything, and a trace with a long value before its events.
Capture readUnrecognised(const fs::path& path, const ImportProgress& progress, std::string_view bar) {
    ByteStream stream(path);
    std::string start;
    stream.appendTo(start);
    if (stream.endedEarly() || trimmed(start).empty()) {
        failOn(path, stream.endedEarly() ? "is a damaged gzip file" : "is empty");
    }
    if (path.extension() == runFileExtension) {
        readRunHeader(path);
    }
    // A binary file can hold a bar's text, and a log can hold zeros where it was truncated while open.
    const bool isText = start.substr(0, 1024).find_first_of("\1\2\3\4\5\6") == std::string::npos;
    if (auto log = isText ? readConsoleLog(path, bar) : std::nullopt) {
        return std::move(*log);
    }
    if (const auto kind = unreadKindOf(path, start)) {
        failOn(path, *kind);
    }
    if (isText &&
        (JsonScanner(start).peek() == '{' || trimmed(start).starts_with("[{") || trimmed(start) == "[]")) {
        return readTraces({path}, progress);
    }
    failOn(path, "is not in a format that Stepscope reads: a PyTorch or XLA trace, an Nsight Systems SQLite "
                 "export, an nvidia-smi log with GPU utilisation, trainer_state.json, a console log with a "
                 "progress bar, train_runtime or a time, step and loss on its lines, a TensorBoard or W&B "
                 "file, a memory snapshot, or Stepscope's own files");
}

Capture readZips(const Paths& archives, const fs::path& shownAs, const ImportProgress& progress);

// The formats that the rules for folders refer to.
constexpr std::string_view zipFormat = "zip", journalFormat = "journal", traceFormat = "Chrome trace",
                           gpuLogFormat = "nvidia-smi log", stateFormat = "Trainer state",
                           eventFormat = "TensorBoard events", wandbFormat = "W&B run",
                           unknownFormat = "unknown";

/// The first that recognises a file reads it.
constexpr auto importers = std::to_array<Importer>({
    {"run file", [](auto& file) { return isRunFile(file.path); }, readRunFiles, 50, true},
    {"Nsight export", [](auto& file) { return startsLikeSqlite(file.bytes); }, oneFile<readNsightExport>, 30},
    {zipFormat, [](auto& file) { return looksLikeZip(file.bytes) && !unreadKindOf(file.path, file.text); },
     [](auto& files, auto& progress) { return readZips(files, files.front(), progress); }},
    {"memory snapshot",
     [](auto& file) { return looksLikeMemorySnapshot(file.bytes) || looksLikeMemorySnapshot(file.text); },
     oneFile<readMemorySnapshot>, 5},
    {"Nsight report", isNsightReport, oneFile<refuseNsightReport>, 10},
    {journalFormat, byText<looksLikeJournal>, [](auto& files, auto&) { return ingest(readJournals(files)); },
     70, true},
    {eventFormat, byText<looksLikeEventFile>, [](auto& files, auto&) { return readEventFiles(files); }, 16,
     true},
    {wandbFormat, byText<looksLikeWandbFile>, [](auto& files, auto&) { return readWandbFiles(files); }, 15,
     true},
    {stateFormat, byText<looksLikeTrainerState>, readLargestState, 40, true},
    {traceFormat, byText<looksLikeChromeTrace>, readTraces, 60, true},
    {gpuLogFormat, byText<looksLikeGpuLog>, oneFile<readGpuLog>, 20},
    {unknownFormat, [](auto&) { return true; }, nullptr},
});

const Importer& importerOf(const fs::path& path) {
    const FileStart file{path, readFileStart(path, 64), readTextStart(path, 1)};
    return *std::ranges::find_if(importers, [&](const Importer& entry) { return entry.recognises(file); });
}

using FilesByFormat = std::map<std::string_view, Paths>;

FilesByFormat filesByFormat(const Paths& paths) {
    FilesByFormat files;
    for (const fs::path& file : paths) {
        files[importerOf(file).name].push_back(file);
    }
    return files;
}

/// A checkpoint's state and an nvidia-smi log have no speed, which metrics beside them may have.
std::optional<Capture> speedFromMetrics(FilesByFormat& files) {
    try {
        if (!files[eventFormat].empty()) {
            return readEventFiles(files[eventFormat]);
        }
        return files[wandbFormat].empty() ? std::nullopt : std::optional(readWandbFiles(files[wandbFormat]));
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// A rank's trace that is damaged past recognition must not go missing unnoticed.
void noteUnreadTraces(const Paths& unknown, Run& run) {
    constexpr std::size_t maxNamed = 10;
    std::size_t count = 0;
    for (const fs::path& file : unknown) {
        if (const std::string name = file.filename().string(); contains(name, ".json")) {
            run.addNote("unread_file", ++count <= maxNamed
                                           ? name + " is not a readable trace, and was left out."
                                           : "More such files were left out.");
        }
    }
}

Capture readFolder(const fs::path& folder, FilesByFormat files, const ImportProgress& progress) {
    const Importer main = std::ranges::max(importers, {}, [&](const Importer& importer) {
        return files.contains(importer.name) ? importer.folderPriority : 0;
    });
    const Paths& mainFiles = files[main.name];
    if (mainFiles.empty()) {
        failOn(folder, "holds no traces, journals or logs that Stepscope reads. For a console log, or to "
                       "learn what a file is, name the file itself.");
    }
    if (!main.takesSeveral && mainFiles.size() > 1) {
        failOn(folder, "holds several recordings. A folder is one run; import each by its file.");
    }
    Capture capture = main.read(mainFiles, progress);
    if ((main.name == stateFormat || main.name == gpuLogFormat) && !meanStepSeconds(capture.run)) {
        capture = speedFromMetrics(files).value_or(std::move(capture));
    }
    if (const Paths& logs = files[gpuLogFormat]; logs.size() == 1 && capture.run.gpuSamples.empty()) {
        try {
            attachGpuLog(capture.run, logs.front());
        } catch (const Error&) {
            capture.run.addNote("unattached_log",
                                logs.front().filename().string() + " is not of this run, and was left out.");
        }
    }
    if (files.contains(traceFormat)) {
        noteUnreadTraces(files[unknownFormat], capture.run);
    }
    return capture;
}

/// Errors name the archive, since the unpacked files are gone by the time that anyone reads them.
Capture readZips(const Paths& archives, const fs::path& shownAs, const ImportProgress& progress) {
    const TemporaryFolder unpacked;
    extractZips(archives, unpacked.path());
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

Capture readPath(const fs::path& path, const ImportProgress& progress, std::string_view bar) {
    if (!fs::is_directory(path)) {
        const Importer& importer = importerOf(path);
        return importer.name == unknownFormat ? readUnrecognised(path, progress, bar)
                                              : importer.read({path}, progress);
    }
    FilesByFormat files = filesByFormat(filesIn(path, 3));
    // Data sets and NumPy's arrays are zip files too.
    std::erase_if(files[zipFormat], [](const fs::path& file) {
        return !containsAny(readFileStart(file, 512), {".journal", ".json"});
    });
    const bool onlyZips =
        !files[zipFormat].empty() && !files.contains(journalFormat) && !files.contains(traceFormat);
    return onlyZips ? readZips(files[zipFormat], path, progress)
                    : readFolder(path, std::move(files), progress);
}

std::string defaultName(const fs::path& path) {
    const fs::path whole = fs::absolute(path).lexically_normal();
    std::string name = (whole.has_filename() ? whole : whole.parent_path()).filename().string();
    for (const std::string_view ending : {".gz", ".zip", ".json", ".trace", ".pt", ".sqlite", ".csv", ".log",
                                          ".txt", ".journal", ".wandb", ".stepscope"}) {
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

Capture importPath(const fs::path& path, const ImportProgress& progress, std::string_view bar) {
    try {
        Capture capture = readPath(path, progress, bar);
        nameAfter(capture.run.info, path);
        return capture;
    } catch (const fs::filesystem_error& error) {
        failOn(path, "cannot be read: " + error.code().message());
    }
}

Capture importFiles(const std::vector<fs::path>& files) {
    const FilesByFormat byFormat = filesByFormat(files);
    const auto notLog = std::ranges::find_if(byFormat, [](const auto& entry) {
        return entry.first != gpuLogFormat && entry.first != unknownFormat;
    });
    const std::string_view main = notLog != byFormat.end() ? notLog->first : gpuLogFormat;
    for (const auto& [format, paths] : byFormat) {
        if (format != main && format != gpuLogFormat) {
            failOn(paths.front(), "cannot be one run with the other files. Import it by itself.");
        }
    }
    Capture capture = main == zipFormat ? readZips(byFormat.at(main), files.front(), {})
                                        : readFolder(fs::absolute(files.front()).parent_path(), byFormat, {});
    nameAfter(capture.run.info, files.front());
    return capture;
}

} // namespace stepscope
