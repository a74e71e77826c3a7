#pragma once

#include "core/ingest/journal_mirror.h"
#include "core/ingest/journal_owner.h"
#include "core/journal/journal_writer.h"
#include "core/run/run.h"

#include <functional>
#include <memory>

namespace stepscope {

/// The hidden folder beside a run file that holds its journals while it is being recorded.
std::filesystem::path journalFolderOf(const std::filesystem::path& runFile);

/// A run being made. It starts as a run file with status "running" and a journal folder, so that whoever
/// opens the file after this process has died can finish it.
class Recording {
public:
    /// Scripts clear their output folders. With a `shelter`, the journals are written there, and the folder
    /// beside the file is a mirror. Throws PlaceTaken, or Error where the file cannot be written.
    Recording(const std::filesystem::path& runFile, const std::string& name, RunKind kind,
              const std::string& source, const std::filesystem::path& shelter = {});

    [[nodiscard]] const std::filesystem::path& runFile() const { return runFile_; }
    [[nodiscard]] const std::filesystem::path& journalFolder() const { return journalFolder_; }
    /// The launcher's own journal, until the recording is finished or discarded.
    JournalWriter& journal() { return *journal_; }
    void updateMirror();

    /// Ingests the journals into the run file, and removes them once that is on disk.
    Run finish(RunStatus status, const std::string& message);
    /// Removes all trace of a run that never began.
    void discard();

private:
    bool moveInto(const std::filesystem::path& shelter);
    void closeJournals();
    void removeJournals();

    std::filesystem::path runFile_;
    std::filesystem::path journalFolder_;
    RunInfo info_;
    std::optional<OwnerMark> mark_;
    std::optional<JournalMirror> mirror_;
    std::unique_ptr<JournalWriter> journal_;
};

/// Whether the process that records it is alive.
bool isBeingRecorded(const std::filesystem::path& runFile);

/// For a run file with status "running": what its journals hold so far. Where its recorder has died,
/// the file is finished as interrupted.
Capture resumeRecording(const std::filesystem::path& runFile);

/// Hands over, and then removes, the recordings whose recorder has died and whose run file has gone.
void rescueShelteredRecordings(const std::filesystem::path& shelter,
                               const std::function<void(Capture&)>& save);

} // namespace stepscope
