#include "core/sampler/machine.h"

#include "core/sampler/system_files.h"

#include <algorithm>
#include <sched.h>
#include <unistd.h>

namespace stepscope {
namespace {

constexpr std::int64_t kibibyte = 1024;

std::optional<std::int64_t> fileInteger(const std::string& path) {
    return leadingInteger(readSystemFile(path));
}

std::optional<double> coreQuota(const std::string& group) {
    std::string limits = readSystemFile(group + "/cpu.max");
    if (limits.empty()) {
        limits = readSystemFile(group + "/cpu.cfs_quota_us") + readSystemFile(group + "/cpu.cfs_period_us");
    }
    const auto words = fieldsOf(limits, " \n");
    const std::int64_t quota = words.size() == 2 ? leadingInteger(words[0]).value_or(0) : 0;
    const std::int64_t period = words.size() == 2 ? leadingInteger(words[1]).value_or(0) : 0;
    if (quota <= 0 || period <= 0) {
        return std::nullopt;
    }
    return static_cast<double>(quota) / static_cast<double>(period);
}

std::optional<std::int64_t> memoryLimit(const std::string& group) {
    const auto limit = fileInteger(group + "/memory.max");
    return limit ? limit : fileInteger(group + "/memory.limit_in_bytes");
}

/// Without the file cache, which the kernel gives back under pressure.
std::int64_t memoryInUse(const std::string& group) {
    const std::string stat = readSystemFile(group + "/memory.stat");
    const auto current = fileInteger(group + "/memory.current");
    const std::string prefix = current ? "" : "total_";
    return (current ? *current : fileInteger(group + "/memory.usage_in_bytes").value_or(0)) -
           tableInteger(stat, prefix + "inactive_file").value_or(0) -
           tableInteger(stat, prefix + "active_file").value_or(0);
}

} // namespace

std::vector<int> allowedCores() {
    std::vector<cpu_set_t> sets(8);
    const std::size_t bytes = sets.size() * sizeof(cpu_set_t);
    const bool known = sched_getaffinity(0, bytes, sets.data()) == 0;
    const long count = known ? static_cast<long>(bytes * 8) : sysconf(_SC_NPROCESSORS_ONLN);
    std::vector<int> cores;
    for (int core = 0; core < count; ++core) {
        if (!known || CPU_ISSET_S(core, bytes, sets.data())) {
            cores.push_back(core);
        }
    }
    return cores;
}

Machine::Machine(std::string root, std::vector<int> cores)
    : root_(std::move(root)), cores_(std::move(cores)), cpuGroups_(groupFolders("cpu")),
      accountingGroups_(groupFolders("cpuacct")), memoryGroups_(groupFolders("memory")) {}

std::vector<std::string> Machine::groupFolders(std::string_view controller) const {
    const std::string table = readSystemFile(root_ + "/proc/self/cgroup");
    std::string mount = root_ + "/sys/fs/cgroup";
    std::string_view path;
    for (const std::string_view line : fieldsOf(table, "\n")) {
        const std::size_t first = line.find(':');
        const std::size_t last = line.find(':', first + 1);
        const auto controllers = fieldsOf(line.substr(first + 1, last - first - 1), ",");
        if (std::ranges::count(controllers, controller) > 0) {
            mount.append("/").append(controller);
            path = line.substr(last + 1);
            break;
        }
        if (controllers.empty()) {
            path = line.substr(last + 1);
        }
    }
    // A container may see its own group at the mount's root, under the host's name for it.
    std::vector<std::string> folders{mount};
    for (const std::string_view name : fieldsOf(path, "/")) {
        mount.append("/").append(name);
        if (access(mount.c_str(), F_OK) == 0) {
            folders.insert(folders.begin(), mount);
        }
    }
    return folders;
}

std::string Machine::cpuName() const {
    const std::string name(tableText(readSystemFile(root_ + "/proc/cpuinfo"), "model name"));
    return name.empty() ? "CPU" : name;
}

std::string Machine::fastPrecisions() const {
    const std::string table = readSystemFile(root_ + "/proc/cpuinfo");
    const std::string_view x86 = tableText(table, "flags");
    const auto flags = fieldsOf(x86.empty() ? tableText(table, "Features") : x86, " ");
    const auto has = [&](std::string_view flag) { return std::ranges::count(flags, flag) > 0; };
    const bool bf16 = has("amx_bf16") || has("avx512_bf16") || has("bf16");
    const bool fp16 = has("amx_fp16") || has("avx512_fp16") || has("asimdhp");
    return std::string(bf16 ? "bf16" : "") + (bf16 && fp16 ? "," : "") + (fp16 ? "fp16" : "");
}

double Machine::usableCores() const {
    double cores = allowedCoreCount();
    for (const std::string& group : cpuGroups_) {
        cores = std::min(cores, coreQuota(group).value_or(cores));
    }
    return cores;
}

std::optional<std::int64_t> Machine::memoryBytes() const {
    const auto total = tableInteger(readSystemFile(root_ + "/proc/meminfo"), "MemTotal");
    if (!total) {
        return std::nullopt;
    }
    std::int64_t bytes = *total * kibibyte;
    for (const std::string& group : memoryGroups_) {
        bytes = std::min(bytes, memoryLimit(group).value_or(bytes));
    }
    return bytes;
}

std::optional<std::int64_t> Machine::availableMemoryBytes() const {
    const auto available = tableInteger(readSystemFile(root_ + "/proc/meminfo"), "MemAvailable");
    if (!available) {
        return std::nullopt;
    }
    std::int64_t bytes = *available * kibibyte;
    for (const std::string& group : memoryGroups_) {
        if (const auto limit = memoryLimit(group)) {
            bytes = std::min(bytes, *limit - std::clamp<std::int64_t>(memoryInUse(group), 0, *limit));
        }
    }
    return bytes;
}

std::optional<Nanos> Machine::coreTime() const {
    const std::string table = readSystemFile(root_ + "/proc/stat");
    std::int64_t ticks = 0;
    for (const std::string_view line : fieldsOf(table, "\n")) {
        const auto core = line.starts_with("cpu") ? leadingInteger(line.substr(3)) : std::nullopt;
        if (!core || !std::ranges::binary_search(cores_, *core)) {
            continue;
        }
        const auto columns = fieldsOf(line, " ");
        // User, nice, system, and the two kinds of interrupt.
        for (const std::size_t column : {1U, 2U, 3U, 6U, 7U}) {
            ticks += column < columns.size() ? leadingInteger(columns[column]).value_or(0) : 0;
        }
    }
    // Some sandboxes fill the table with zeros.
    return ticks > 0 ? std::optional(ticks * (second / sysconf(_SC_CLK_TCK))) : std::nullopt;
}

std::optional<Nanos> Machine::groupTime() const {
    const std::string& group = accountingGroups_.front();
    const auto microseconds = tableInteger(readSystemFile(group + "/cpu.stat"), "usage_usec");
    return microseconds ? *microseconds * microsecond : fileInteger(group + "/cpuacct.usage");
}

std::int64_t Machine::outOfMemoryKills() const {
    const std::string& group = memoryGroups_.front();
    for (const std::string& file :
         {group + "/memory.events", group + "/memory.oom_control", root_ + "/proc/vmstat"}) {
        if (const auto kills = tableInteger(readSystemFile(file), "oom_kill")) {
            return *kills;
        }
    }
    return 0;
}

} // namespace stepscope
