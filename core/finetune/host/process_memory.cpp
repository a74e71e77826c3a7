#include "core/finetune/host/process_memory.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

namespace stepscope::finetune {
namespace {

enum StatmField { Resident = 1, Data = 5 };

std::optional<std::int64_t> statmBytes(StatmField field) {
    static const int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    std::array<char, 160> text{};
    const ssize_t size = pread(descriptor, text.data(), text.size() - 1, 0);
    const char* position = text.data();
    std::int64_t pages = 0;
    for (int index = 0; index <= field && position < text.data() + size; ++index) {
        position = std::from_chars(position, text.data() + size, pages).ptr + 1;
    }
    return pages > 0 ? std::optional(pages * getpagesize()) : std::nullopt;
}

} // namespace

std::optional<std::int64_t> residentBytes() {
    return statmBytes(Resident);
}

void limitMemoryGrowth(std::int64_t bytes) {
    rlimit limit{};
    getrlimit(RLIMIT_DATA, &limit);
    limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, statmBytes(Data).value_or(0) + bytes);
    setrlimit(RLIMIT_DATA, &limit);
}

void keepFreedMemory() {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
}

} // namespace stepscope::finetune
