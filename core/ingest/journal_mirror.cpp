#include "core/ingest/journal_mirror.h"

#include "core/base/files.h"
#include "core/journal/journal_writer.h"

#include <array>
#include <fcntl.h>
#include <unistd.h>

namespace stepscope {

void JournalMirror::update() {
    for (const std::filesystem::path& file : filesIn(original_, 0)) {
        // The profiler renames its trace once it is whole.
        failed_ = failed_ || (file.extension() != ".tmp" && !extendCopyOf(file));
    }
}

bool JournalMirror::extendCopyOf(const std::filesystem::path& file) {
    std::error_code vanished;
    const std::uintmax_t size = std::filesystem::file_size(file, vanished);
    std::uintmax_t& copied = copiedBytes_[file];
    if (vanished || size <= copied) {
        return true;
    }
    const FileDescriptor from(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
    const FileDescriptor to(::open((copy_ / file.filename()).c_str(),
                                   O_WRONLY | O_APPEND | O_CLOEXEC | (copied == 0 ? O_CREAT | O_EXCL : 0),
                                   0666));
    std::array<char, 65'536> buffer{};
    while (copied < size) {
        const ssize_t count =
            ::pread(from.number(), buffer.data(), buffer.size(), static_cast<off_t>(copied));
        if (count <= 0 || !appendAll(to.number(), {buffer.data(), static_cast<std::size_t>(count)})) {
            return false;
        }
        copied += static_cast<std::uintmax_t>(count);
    }
    return true;
}

} // namespace stepscope
