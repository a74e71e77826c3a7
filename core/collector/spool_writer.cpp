#include "core/collector/spool_writer.h"

#include "core/journal/journal_writer.h"

#include <fcntl.h>
#include <unistd.h>

namespace stepscope::collector {

Entries& Entries::withText(std::string_view text) {
    text = text.substr(0, spool::maxTextLength);
    std::array<char, maxNumberLength> length{};
    bytes_.append(length.data(), encode(length.data(), std::ssize(text))).append(text);
    return *this;
}

SpoolFile::SpoolFile(const std::string& folder) {
    const std::string path = folder + "/" + spool::fileName(hostName(), getpid());
    descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    append(spool::firstLine);
}

SpoolFile::~SpoolFile() {
    if (descriptor_ >= 0) {
        close(descriptor_);
    }
}

void SpoolFile::append(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    failed_ = failed_ || !appendAll(descriptor_, bytes);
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
