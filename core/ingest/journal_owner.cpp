#include "core/ingest/journal_owner.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/journal/journal_writer.h"

#include <algorithm>
#include <csignal>
#include <fcntl.h>
#include <fstream>
#include <sstream>
#include <sys/file.h>
#include <unistd.h>

namespace stepscope {
namespace {

namespace fs = std::filesystem;

/// The sampler writes several times a second, but a network file system may hold that back for a minute.
constexpr std::chrono::minutes silentAfter{2};
constexpr std::chrono::hours abandonedAfter{24};
constexpr std::string_view releasedField = "released";
constexpr std::size_t ownerFields = 6;

std::string wholeText(const fs::path& file) {
    std::ostringstream text;
    text << std::ifstream(file, std::ios::binary).rdbuf();
    return text.str();
}

/// Empty once it has ended. With its start time, since ids are used again.
std::string identityOfProcess(const std::string& id) {
    constexpr std::size_t startTimeField = 19;
    const std::string status = wholeText("/proc/" + id + "/stat");
    const std::size_t nameEnd = status.rfind(") ");
    if (nameEnd == std::string::npos) {
        return "";
    }
    const auto fields = splitAt(std::string_view(status).substr(nameEnd + 2), ' ');
    return fields.size() > startTimeField && fields[0] != "Z" ? id + " " + std::string(fields[startTimeField])
                                                              : "";
}

JournalOwner thisProcess() {
    std::error_code ignored;
    // /proc may belong to an outer namespace, which knows us by another id.
    return {hostName(), std::string(trimmed(wholeText("/proc/sys/kernel/random/boot_id"))),
            fs::read_symlink("/proc/self/ns/pid", ignored),
            identityOfProcess(fs::read_symlink("/proc/self", ignored))};
}

bool isRunning(const std::string& process) {
    const std::string id = process.substr(0, process.find(' '));
    // With hidepid, /proc lacks the processes of other users.
    std::error_code ignored;
    return fs::exists("/proc/" + id, ignored) ? identityOfProcess(id) == process
                                              : ::kill(std::atoi(id.c_str()), 0) != 0 && errno == EPERM;
}

/// Each field ends in a zero byte, which no path holds.
std::vector<std::string> fieldsOfOwnerFile(const fs::path& journalFolder) {
    try {
        const std::string text = readFileStart(journalFolder / ownerFileName, 16'384);
        const std::vector<std::string_view> fields = splitAt(text, '\0');
        return {fields.begin(), fields.end()};
    } catch (const Error&) {
        return {};
    }
}

bool isLocked(const fs::path& journalFolder) {
    const FileDescriptor file(
        ::open((journalFolder / ownerFileName).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    return file && ::flock(file.number(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

Liveness livenessByLastWrite(const fs::path& journalFolder, bool hasRestarted = false) {
    std::error_code vanished;
    fs::file_time_type last = fs::last_write_time(journalFolder, vanished);
    for (const fs::path& file : filesIn(journalFolder, 0)) {
        last = std::max(last, fs::last_write_time(file, vanished));
    }
    const auto now = fs::file_time_type::clock::now();
    if (last > now - silentAfter) {
        return Liveness::Alive;
    }
    return hasRestarted || last < now - abandonedAfter ? Liveness::Abandoned : Liveness::Silent;
}

/// Release 0.1 only locked the file, so the launcher's journal has to say where it ran.
Liveness livenessWithoutOwner(const fs::path& journalFolder) {
    std::vector<fs::path> journals = filesIn(journalFolder, 0);
    std::erase_if(journals, [](const fs::path& file) { return file.extension() != journalExtension; });
    const bool ranElsewhere = std::ranges::any_of(journals, [](const fs::path& file) {
        const std::string name = file.filename();
        return name.starts_with("launcher-") && name.substr(0, name.rfind('-')) != "launcher-" + hostName();
    });
    if (isLocked(journalFolder)) {
        return Liveness::Alive;
    }
    return journals.empty() || ranElsewhere ? livenessByLastWrite(journalFolder) : Liveness::Dead;
}

} // namespace

OwnerMark::OwnerMark(const fs::path& journalFolder, const fs::path& runFile)
    : owner_(thisProcess()),
      file_(::open((journalFolder / ownerFileName).c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
    owner_.runFile = runFile;
    owner_.journalFolder = journalFolder;
    // Release 0.1 takes an unlocked folder for dead.
    ::flock(file_.number(), LOCK_EX | LOCK_NB);
    const std::string text =
        joined({owner_.host, owner_.boot, owner_.processSpace, owner_.process, runFile, journalFolder, ""},
               std::string_view("\0", 1));
    if (!file_ || !appendAll(file_.number(), text) || ::fdatasync(file_.number()) != 0) {
        failOn(runFile, "cannot be written: " + lastSystemError());
    }
}

OwnerMark::~OwnerMark() {
    appendAll(file_.number(), releasedField);
}

std::optional<JournalOwner> ownerOf(const fs::path& journalFolder) {
    const std::vector<std::string> fields = fieldsOfOwnerFile(journalFolder);
    if (fields.size() < ownerFields) {
        return std::nullopt;
    }
    return JournalOwner{fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]};
}

Liveness livenessOf(const fs::path& journalFolder) {
    std::error_code unreadable;
    if (!fs::exists(journalFolder, unreadable)) {
        return Liveness::Dead;
    }
    const std::optional<JournalOwner> owner = ownerOf(journalFolder);
    if (!owner) {
        const Liveness liveness = livenessWithoutOwner(journalFolder);
        // Its owner may have marked it meanwhile.
        return ownerOf(journalFolder) ? Liveness::Alive : liveness;
    }
    if (std::ranges::count(fieldsOfOwnerFile(journalFolder), releasedField) > 0) {
        return Liveness::Dead;
    }
    const JournalOwner us = thisProcess();
    const bool sameHost = owner->host == us.host;
    if (sameHost && owner->boot == us.boot && owner->processSpace == us.processSpace &&
        !owner->process.empty()) {
        return isRunning(owner->process) ? Liveness::Alive : Liveness::Dead;
    }
    return isLocked(journalFolder) ? Liveness::Alive
                                   : livenessByLastWrite(journalFolder, sameHost && owner->boot != us.boot);
}

} // namespace stepscope
