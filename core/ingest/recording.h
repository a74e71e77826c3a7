#pragma once

#include "core/base/files.h"
#include "core/journal/journal_writer.h"
#include "core/run/run.h"

#include <memory>

namespace stepscope {

/// The hidden folder beside a run file that holds its journals while it is being recorded.
std::filesystem::path journalFolderOf(const std::filesystem::path& runFile);

/// A run being made. It starts as a run file with status "running" and a locked journal folder, so
/// that whoever opens the file after this process has died can finish it.
class Recording {
public:
    /// Throws Error where the file exists or cannot be written.
    Recording(const std::filesystem::path& runFile, const std::string& name, RunKind kind,
              const std::string& source);

    [[nodiscard]] const std::filesystem::path& runFile() const { return runFile_; }
    [[nodiscard]] std::filesystem::path journalFolder() const { return journalFolderOf(runFile_); }
    /// The launcher's own journal.
    JournalWriter& journal() { return *journal_; }

    /// Ingests the journals into the run file and removes them.
    Run finish(RunStatus status, const std::string& message);
    /// Removes all trace of a run that never began.
    void discard();

private:
    std::filesystem::path runFile_;
    RunInfo info_;
    FileDescriptor lock_;
    std::unique_ptr<JournalWriter> journal_;
};

/// Whether the process that records it is alive.
bool isBeingRecorded(const std::filesystem::path& runFile);

/// For a run file with status "running": what its journals hold so far. Where its recorder has died,
/// the file is finished as interrupted.
Capture resumeRecording(const std::filesystem::path& runFile);

} // namespace stepscope
