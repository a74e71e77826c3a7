#include "core/collector/spool_writer.h"

#include "core/journal/journal_writer.h"

#include <algorithm>
#include <fcntl.h>
#include <unistd.h>
#include <utility>

namespace stepscope::collector {

Entries& Entries::withText(std::string_view text) {
    text = text.substr(0, spool::maxTextLength);
    std::array<char, maxNumberLength> length{};
    bytes_.append(length.data(), encode(length.data(), std::ssize(text))).append(text);
    return *this;
}

SpoolFile::SpoolFile(const std::string& folder)
    : path_(folder + "/" + spool::fileName(hostName(), getpid())) {
    failed_ = !open(O_CREAT | O_EXCL);
    append(spool::firstLine);
}

SpoolFile::~SpoolFile() {
    if (isOpen()) {
        close(descriptor_);
    }
}

/// New files get the lowest free number, so a high one is not given to the script between a check and a
/// write.
bool SpoolFile::open(int flags) {
    constexpr long highNumbers = 1024;
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0644);
    const auto lowest = static_cast<int>(std::min(sysconf(_SC_OPEN_MAX), highNumbers) * 3 / 4);
    if (const int high = fcntl(descriptor_, F_DUPFD_CLOEXEC, lowest); high >= 0) {
        close(std::exchange(descriptor_, high));
    }
    return fstat(descriptor_, &file_) == 0;
}

bool SpoolFile::isOpen() const {
    struct stat now {};
    return fstat(descriptor_, &now) == 0 && now.st_ino == file_.st_ino && now.st_dev == file_.st_dev;
}

void SpoolFile::append(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    failed_ = failed_ || !(isOpen() || open(0)) || !appendAll(descriptor_, bytes);
    size_ += std::ssize(bytes);
}

bool SpoolFile::failed() const {
    const std::lock_guard lock(mutex_);
    return failed_;
}

std::int64_t SpoolFile::size() const {
    const std::lock_guard lock(mutex_);
    return size_;
}

} // namespace stepscope::collector
