#include "core/ingest/recording.h"

#include "core/base/error.h"
#include "core/ingest/ingest.h"
#include "core/store/run_file.h"

#include <algorithm>
#include <random>
#include <sys/stat.h>

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view shelteredPrefix = ".recording-";

void removeFolder(const fs::path& folder) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
}

/// The folder that the producers write to, where it can be reached from here, else the one beside the file.
fs::path freshestJournalsOf(const fs::path& runFile) {
    const std::optional<JournalOwner> owner = ownerOf(journalFolderOf(runFile));
    std::error_code missing;
    const bool isSheltered = owner && owner->journalFolder.filename().string().starts_with(shelteredPrefix) &&
                             ownerOf(owner->journalFolder) == owner &&
                             fs::equivalent(owner->runFile, runFile, missing);
    return isSheltered ? owner->journalFolder : journalFolderOf(runFile);
}

/// Journals whose run file was deleted would mix with the new ones.
void setAside(const fs::path& folder, const fs::path& runFile) {
    struct stat status {};
    if (::lstat(folder.c_str(), &status) != 0) {
        return;
    }
    // Of two processes that do this at once, the second finds the name taken, and cannot move the first one's
    // new folder.
    const std::string aside = folder.string() + "-" + std::to_string(status.st_ino);
    if (livenessOf(folder) == Liveness::Alive || isTaken(runFile) ||
        ::rename(folder.c_str(), aside.c_str()) != 0) {
        throw PlaceTaken(runFile.string() + ": is being recorded by another process");
    }
}

/// Making a folder is atomic on every file system, with or without locks.
void claimJournalFolder(const fs::path& runFile) {
    if (isTaken(runFile)) {
        throw PlaceTaken(runFile.string() + ": exists already");
    }
    const fs::path folder = journalFolderOf(runFile);
    std::error_code error;
    fs::create_directories(runFile.parent_path(), error);
    setAside(folder, runFile);
    if (::mkdir(folder.c_str(), 0777) == 0) {
        return;
    }
    if (errno == EEXIST) {
        throw PlaceTaken(runFile.string() + ": is being recorded by another process");
    }
    failOn(runFile, "cannot be written: " + (error ? error.message() : lastSystemError()));
}

/// Whether the run holds all that the journals do, so that they may go.
bool readsWhole(const std::vector<Journal>& journals) {
    return !journals.empty() &&
           std::ranges::count(journals.front().notes, "unreadable_journal", &Note::code) == 0;
}

bool hasEnded(const Journal& journal) {
    return journal.producer == "launcher" && journal.ending;
}

/// The run file's own description wins, since the user may have renamed the run meanwhile.
Capture ingestRecording(std::vector<Journal> journals, const RunInfo& described) {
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

std::optional<RunHeader> headerIfRunFile(const fs::path& file) {
    try {
        return readRunHeader(file);
    } catch (const Error&) {
        return std::nullopt;
    }
}

} // namespace

fs::path journalFolderOf(const fs::path& runFile) {
    return runFile.parent_path() / ("." + runFile.filename().string() + ".journals");
}

Recording::Recording(const fs::path& runFile, const std::string& name, RunKind kind,
                     const std::string& source, const fs::path& shelter)
    : runFile_(fs::absolute(runFile)),
      journalFolder_(journalFolderOf(runFile_)), info_{.name = name,
                                                       .kind = kind,
                                                       .status = RunStatus::Running,
                                                       .source = source} {
    claimJournalFolder(runFile_);
    try {
        if (shelter.empty() || !moveInto(shelter)) {
            mark_.emplace(journalFolder_, runFile_);
        }
        info_.startedUnix = unixNow();
        journal_ = std::make_unique<JournalWriter>(journalFolder_, "launcher");
        journal_->write(JournalRecord("run")
                            .add("name", name)
                            .add("kind", std::string(keyOf(kind)))
                            .add("source", source));
        updateMirror();
        writeRunFile(runFile_, {.run = {.info = info_}});
    } catch (const Error&) {
        closeJournals();
        removeFolder(journalFolder_);
        removeFolder(journalFolderOf(runFile_));
        throw;
    }
}

/// Fails where the home folder is full or read-only, which is a common reason for -o.
bool Recording::moveInto(const fs::path& shelter) {
    std::random_device random;
    const fs::path folder =
        shelter / (std::string(shelteredPrefix) + std::to_string(random()) + std::to_string(random()));
    std::error_code ignored; // Marking it reports the same fault.
    fs::create_directories(folder, ignored);
    try {
        mark_.emplace(folder, runFile_);
    } catch (const Error&) {
        removeFolder(folder);
        return false;
    }
    mirror_.emplace(folder, journalFolder_).update();
    journalFolder_ = folder;
    return true;
}

void Recording::updateMirror() {
    if (mirror_) {
        mirror_->update();
    }
}

/// NFS cannot remove a folder while a file in it is open.
void Recording::closeJournals() {
    journal_.reset();
    mark_.reset();
}

void Recording::removeJournals() {
    const bool besideIsOurs = mark_ && ownerOf(journalFolderOf(runFile_)) == mark_->owner();
    // First, or a listing could take what is left for a run to rescue.
    std::error_code ignored;
    fs::remove(journalFolder_ / ownerFileName, ignored);
    closeJournals();
    if (besideIsOurs) {
        removeFolder(journalFolderOf(runFile_));
    }
    if (mirror_) {
        removeFolder(journalFolder_);
    }
}

Run Recording::finish(RunStatus status, const std::string& message) {
    journal_->write(JournalRecord("end")
                        .add("time", monotonicNow())
                        .add("status", std::string(keyOf(status)))
                        .add("message", message));
    std::vector<Journal> journals = readJournals(filesIn(journalFolder_, 0));
    const bool isWhole = readsWhole(journals);
    Capture capture = ingestRecording(std::move(journals), info_);
    RunInfo& info = capture.run.info;
    info.status = status;
    info.statusMessage = message;
    // If the script deleted our file, another may have taken its place.
    const std::optional<RunHeader> header = headerIfRunFile(runFile_);
    const bool isOurs = header && (header->info.startedUnix == info_.startedUnix ||
                                   header->info.startedUnix == info.startedUnix);
    info.name = isOurs ? header->info.name : info.name;
    try {
        writeRunFile(runFile_, capture, isOurs ? IfExists::Replace : IfExists::Refuse,
                     isOurs ? header->labels : Labels());
    } catch (const Error& error) {
        updateMirror();
        throw Error(std::string(error.what()) + ". Nothing is lost: " +
                    (isOurs ? "the run is finished from its journals when it is next opened."
                            : "its journals are in " + journalFolder_.string() + ", which import reads."));
    }
    if (isWhole) {
        removeJournals();
    }
    return std::move(capture.run);
}

void Recording::discard() {
    std::error_code ignored;
    fs::remove(runFile_, ignored);
    removeJournals();
}

bool isBeingRecorded(const fs::path& runFile) {
    return livenessOf(freshestJournalsOf(runFile)) == Liveness::Alive;
}

Capture resumeRecording(const fs::path& runFile) {
    const fs::path folder = freshestJournalsOf(runFile);
    // Before the reading, or a recorder could write its last steps and die in between.
    const Liveness liveness = livenessOf(folder);
    std::vector<Journal> journals = readJournals(filesIn(folder, 0));
    const bool isWhole = readsWhole(journals);
    const bool canFinish = !journals.empty();
    const bool ended = std::ranges::any_of(journals, hasEnded);
    Capture capture = ingestRecording(std::move(journals), readRunHeader(runFile).info);
    // The recorder may have finished, and removed the journals, while they were being read.
    const RunHeader header = readRunHeader(runFile);
    if (header.info.status != RunStatus::Running) {
        return readCapture(runFile);
    }
    RunInfo& info = capture.run.info;
    if (liveness == Liveness::Alive) {
        info.status = RunStatus::Running;
        info.statusMessage.clear();
    } else if (liveness == Liveness::Silent && !ended) {
        info.statusMessage =
            "Its recorder runs elsewhere, and has written nothing for minutes: it has died, or "
            "is suspended. These are the steps until then.";
    } else if (canFinish) {
        try {
            writeRunFile(runFile, capture, IfExists::Replace, header.labels);
            if (liveness == Liveness::Dead && isWhole) {
                removeFolder(folder);
                removeFolder(journalFolderOf(runFile));
            }
        } catch (const Error& error) {
            capture.run.addNote("not_saved", std::string("The run was read from its journals, which stay. ") +
                                                 error.what());
        }
    }
    return capture;
}

void rescueShelteredRecordings(const fs::path& shelter, const std::function<void(Capture&)>& save) {
    std::error_code error;
    for (fs::directory_iterator entry(shelter, error), end; !error && entry != end; entry.increment(error)) {
        const fs::path folder = entry->path();
        const auto owner =
            folder.filename().string().starts_with(shelteredPrefix) ? ownerOf(folder) : std::nullopt;
        if (!owner || ownerOf(journalFolderOf(owner->runFile)) == owner ||
            livenessOf(folder) != Liveness::Dead) {
            continue;
        }
        // Renamed first, so that of two listings at once only one saves it.
        const fs::path taken = shelter / folder.filename().string().substr(1);
        if (::rename(folder.c_str(), taken.c_str()) != 0) {
            continue;
        }
        try {
            std::vector<Journal> journals = readJournals(filesIn(taken, 0));
            if (readsWhole(journals)) {
                Capture capture = ingest(std::move(journals));
                const std::optional<RunHeader> saved = headerIfRunFile(owner->runFile);
                if (!saved || saved->info.startedUnix != capture.run.info.startedUnix) {
                    save(capture);
                }
                removeFolder(taken);
            }
        } catch (const Error&) {
            ::rename(taken.c_str(), folder.c_str());
        }
    }
}

} // namespace stepscope
