#include "core/ingest/recording.h"

#include "core/base/error.h"
#include "core/ingest/ingest.h"
#include "core/store/run_file.h"

#include <fcntl.h>
#include <sys/file.h>

namespace stepscope {
namespace {

/// The lock lasts until it is closed or the process dies. Invalid if another process holds it.
FileDescriptor tryToLock(const std::filesystem::path& folder) {
    // A file, since network file systems cannot lock a folder.
    FileDescriptor file(::open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file) {
        file = FileDescriptor(::open((folder / "lock").c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
    }
    const bool held = file && ::flock(file.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    return held ? FileDescriptor() : std::move(file);
}

void removeJournals(const std::filesystem::path& runFile) {
    std::error_code ignored;
    std::filesystem::remove_all(journalFolderOf(runFile), ignored);
}

/// The run file's own description wins, since the user may have renamed the run meanwhile.
Capture ingestRecording(const std::filesystem::path& runFile, const RunInfo& described) {
    std::vector<Journal> journals = readJournals(filesIn(journalFolderOf(runFile), 0));
    if (journals.empty()) {
        Capture empty{.run = {.info = described}};
        empty.run.info.status = RunStatus::Interrupted;
        empty.run.info.statusMessage =
            "This file was left while it was being recorded, and its journals are not beside it.";
        return empty;
    }
    Capture capture = ingest(std::move(journals));
    capture.run.info.name = described.name;
    capture.run.info.kind = described.kind;
    capture.run.info.source = described.source;
    return capture;
}

} // namespace

std::filesystem::path journalFolderOf(const std::filesystem::path& runFile) {
    return runFile.parent_path() / ("." + runFile.filename().string() + ".journals");
}

Recording::Recording(const std::filesystem::path& runFile, const std::string& name, RunKind kind,
                     const std::string& source)
    : runFile_(std::filesystem::absolute(runFile)), info_{.name = name,
                                                          .kind = kind,
                                                          .status = RunStatus::Running,
                                                          .source = source,
                                                          .startedUnix = unixNow()} {
    if (isTaken(runFile_)) {
        throw PlaceTaken(runFile_.string() + ": exists already");
    }
    std::error_code error;
    std::filesystem::create_directories(journalFolder(), error);
    if (error) {
        failOn(runFile_, "cannot be written: " + error.message());
    }
    lock_ = tryToLock(journalFolder());
    if (!lock_) {
        throw PlaceTaken(runFile_.string() + ": is being recorded by another process");
    }
    // Left by a run whose file was deleted; they would mix with this one's.
    for (const std::filesystem::path& file : filesIn(journalFolder(), 0)) {
        if (file.filename() != "lock") {
            std::filesystem::remove(file, error);
        }
    }
    journal_ = std::make_unique<JournalWriter>(journalFolder(), "launcher");
    journal_->write(
        JournalRecord("run").add("name", name).add("kind", std::string(keyOf(kind))).add("source", source));
    try {
        writeRunFile(runFile_, {.run = {.info = info_}});
    } catch (const Error&) {
        removeJournals(runFile_);
        throw;
    }
}

Run Recording::finish(RunStatus status, const std::string& message) {
    journal_->write(JournalRecord("end")
                        .add("time", monotonicNow())
                        .add("status", std::string(keyOf(status)))
                        .add("message", message));
    const RunHeader header = isRunFile(runFile_) ? readRunHeader(runFile_) : RunHeader{.info = info_};
    Capture capture = ingestRecording(runFile_, header.info);
    capture.run.info.status = status;
    capture.run.info.statusMessage = message;
    try {
        writeRunFile(runFile_, capture, IfExists::Replace, header.labels);
    } catch (const Error& error) {
        throw Error(std::string(error.what()) +
                    ". Nothing is lost: the run is finished from its journals when it is next opened.");
    }
    removeJournals(runFile_);
    return std::move(capture.run);
}

void Recording::discard() {
    std::error_code ignored;
    std::filesystem::remove(runFile_, ignored);
    removeJournals(runFile_);
}

bool isBeingRecorded(const std::filesystem::path& runFile) {
    return std::filesystem::exists(journalFolderOf(runFile) / "lock") && !tryToLock(journalFolderOf(runFile));
}

Capture resumeRecording(const std::filesystem::path& runFile) {
    const FileDescriptor lock = tryToLock(journalFolderOf(runFile));
    const bool live = !lock && std::filesystem::exists(journalFolderOf(runFile) / "lock");
    Capture capture = ingestRecording(runFile, readRunHeader(runFile).info);
    // The recorder may have finished, and removed the journals, while they were being read.
    const RunHeader header = readRunHeader(runFile);
    if (header.info.status != RunStatus::Running) {
        return {readRun(runFile), readTimeline(runFile)};
    }
    if (live) {
        capture.run.info.status = RunStatus::Running;
        capture.run.info.statusMessage.clear();
    } else if (lock) {
        try {
            writeRunFile(runFile, capture, IfExists::Replace, header.labels);
            removeJournals(runFile);
        } catch (const Error& error) {
            capture.run.addNote("not_saved", std::string("The run was read from its journals, which stay. ") +
                                                 error.what());
        }
    }
    return capture;
}

} // namespace stepscope
