#include "core/base/files.h"

#include "core/base/error.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <utility>

namespace stepscope {
namespace {

constexpr std::string_view partialPrefix = ".stepscope-partial-";

bool writeAndSync(int descriptor, std::string_view content) {
    while (!content.empty()) {
        const ssize_t written = ::write(descriptor, content.data(), content.size());
        if (written < 0 && errno != EINTR) {
            return false;
        }
        content.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
    }
    return ::fsync(descriptor) == 0;
}

bool moveIntoPlace(const std::filesystem::path& from, const std::filesystem::path& to, IfExists ifExists) {
    if (ifExists == IfExists::Refuse) {
        if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) {
            return true;
        }
        // Network file systems lack the flag, but a link is as atomic.
        if (errno != EEXIST && ::link(from.c_str(), to.c_str()) == 0) {
            ::unlink(from.c_str());
            return true;
        }
        if (isTaken(to)) {
            errno = EEXIST;
            return false;
        }
    }
    return ::rename(from.c_str(), to.c_str()) == 0;
}

/// Until then, a power cut can undo a rename. Some file systems cannot sync a folder, and need not.
bool syncFolderOf(const std::filesystem::path& file) {
    const FileDescriptor folder(::open((file.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
    return !folder || ::fsync(folder.number()) == 0 || errno != EIO;
}

} // namespace

FileDescriptor::~FileDescriptor() {
    if (number_ >= 0) {
        ::close(number_);
    }
}

FileDescriptor::FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
}

std::vector<std::filesystem::path> filesIn(const std::filesystem::path& folder, int depth) {
    namespace fs = std::filesystem;
    std::vector<fs::path> files;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
         !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
        const std::string name = entry->path().filename().string();
        const bool hidden = name.starts_with('.') || name == "__MACOSX";
        if (hidden || entry.depth() >= depth) {
            entry.disable_recursion_pending();
        }
        std::error_code vanished;
        if (!hidden && entry->is_regular_file(vanished)) {
            files.push_back(entry->path());
        }
    }
    std::ranges::sort(files);
    return files;
}

TemporaryFolder::TemporaryFolder() {
    std::error_code unusable;
    const std::filesystem::path parent = std::filesystem::temp_directory_path(unusable);
    std::string pattern = (unusable ? "/tmp" : parent) / "stepscope-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) {
        failOn(pattern, "cannot be made: " + lastSystemError());
    }
    path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

void failOn(const std::filesystem::path& path, const std::string& cause) {
    throw Error(path.string() + ": " + cause);
}

std::string lastSystemError() {
    return std::generic_category().message(errno);
}

bool isTaken(const std::filesystem::path& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 && !(S_ISREG(status.st_mode) && status.st_size == 0);
}

void writeWholeFile(const std::filesystem::path& path, std::string_view content, IfExists ifExists) {
    std::error_code ignored; // Opening the file reports the same fault.
    std::filesystem::create_directories(path.parent_path(), ignored);
    // Not the process id, which containers that share a folder have in common.
    const auto partial =
        path.parent_path() / (std::string(partialPrefix) + std::to_string(std::random_device()()));
    const FileDescriptor file(
        ::open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (!file || !writeAndSync(file.number(), content) || !moveIntoPlace(partial, path, ifExists) ||
        !syncFolderOf(path)) {
        const bool exists = errno == EEXIST;
        const std::string cause = lastSystemError();
        ::unlink(partial.c_str());
        if (exists) {
            throw PlaceTaken(path.string() + ": cannot be written: it exists already");
        }
        failOn(path, "cannot be written: " + cause);
    }
}

void removeAbandonedWrites(const std::filesystem::path& folder) {
    namespace fs = std::filesystem;
    const auto longAgo = fs::file_time_type::clock::now() - std::chrono::hours(24);
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
        if (std::error_code ignored; entry->path().filename().string().starts_with(partialPrefix) &&
                                     entry->last_write_time(ignored) < longAgo) {
            fs::remove(entry->path(), ignored);
        }
    }
}

FileDescriptor openForReading(const std::filesystem::path& path) {
    // Without O_NONBLOCK, opening a named pipe would wait for ever.
    FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (!file || ::fstat(file.number(), &status) != 0) {
        failOn(path, "cannot be read: " + lastSystemError());
    }
    if (!S_ISREG(status.st_mode)) {
        failOn(path, "is not a regular file");
    }
    return file;
}

std::string readFileStart(const std::filesystem::path& path, std::size_t limit) {
    const FileDescriptor file = openForReading(path);
    const auto size = static_cast<std::size_t>(::lseek(file.number(), 0, SEEK_END));
    std::string content(std::min(limit, size), '\0');
    std::size_t filled = 0;
    while (filled < content.size()) {
        const ssize_t count =
            ::pread(file.number(), &content[filled], content.size() - filled, static_cast<off_t>(filled));
        if (count < 0) {
            failOn(path, "cannot be read: " + lastSystemError());
        }
        if (count == 0) {
            break;
        }
        filled += static_cast<std::size_t>(count);
    }
    content.resize(filled);
    return content;
}

} // namespace stepscope
