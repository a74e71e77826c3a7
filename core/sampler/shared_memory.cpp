#include "core/sampler/shared_memory.h"
#include "core/journal/journal_writer.h"
#include "core/sampler/system_files.h"

#include <algorithm>

namespace stepscope {
namespace {

std::int64_t sharedExcessOf(const ProcessInfo& process) {
    const std::string rollup = readSystemFile("/proc/" + std::to_string(process.id) + "/smaps_rollup");
    const auto bytesOf = [&](const std::string& label) -> std::int64_t {
        const std::size_t at = rollup.find(label);
        const auto words = at == std::string::npos
                               ? std::vector<std::string_view>()
                               : fieldsOf(std::string_view(rollup).substr(at + label.size(), 40), " ");
        return words.empty() ? 0 : 1024 * leadingInteger(words.front()).value_or(0);
    };
    return bytesOf("\nRss:") - bytesOf("\nPss:");
}

} // namespace

ProcessMemory::Reading ProcessMemory::read(const std::vector<ProcessInfo>& processes) {
    // Launchers and shells are too small to share much.
    constexpr std::int64_t largeProcess = 100 << 20;
    constexpr Nanos pausePerTimeSpent = 100;
    const auto isLarge = [](const ProcessInfo& process) { return process.residentBytes > largeProcess; };
    const Nanos start = monotonicNow();
    if (std::ranges::count_if(processes, isLarge) < 2) {
        countedElsewhere_.clear();
    } else if (start >= nextReading_) {
        countedElsewhere_.clear();
        for (const ProcessInfo& process : processes) {
            countedElsewhere_[process.id] = isLarge(process) ? sharedExcessOf(process) : 0;
        }
        nextReading_ = start + pausePerTimeSpent * (monotonicNow() - start);
    }
    Reading reading;
    std::int64_t largest = 0;
    for (const ProcessInfo& process : processes) {
        // A process that was forked since then shares its parent's pages.
        const auto parent = std::ranges::find(processes, process.parent, &ProcessInfo::id);
        const std::int64_t inherited =
            parent != processes.end() && isLarge(*parent) ? parent->residentBytes : 0;
        const auto known = countedElsewhere_.find(process.id);
        const std::int64_t own = std::max<std::int64_t>(
            0, process.residentBytes - (known != countedElsewhere_.end() ? known->second : inherited));
        reading.total += own;
        largest = std::max(largest, own);
    }
    reading.besideLargest = reading.total - largest;
    return reading;
}

} // namespace stepscope
