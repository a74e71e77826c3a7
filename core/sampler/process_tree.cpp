#include "core/sampler/process_tree.h"

#include "core/sampler/system_files.h"

#include <csignal>
#include <dirent.h>
#include <map>
#include <unistd.h>

namespace stepscope {
namespace {

std::vector<int> allProcessIds() {
    std::vector<int> ids;
    DIR* folder = opendir("/proc");
    if (folder == nullptr) {
        return ids;
    }
    while (const dirent* entry = readdir(folder)) {
        if (const auto id = leadingInteger(entry->d_name)) {
            ids.push_back(static_cast<int>(*id));
        }
    }
    closedir(folder);
    return ids;
}

std::optional<ProcessInfo> readProcess(int id) {
    const std::string stat = readSystemFile("/proc/" + std::to_string(id) + "/stat");
    // The process's name may hold spaces and parentheses, so fields are counted from its end.
    const std::size_t nameEnd = stat.rfind(')');
    const auto fields = fieldsOf(std::string_view(stat).substr(nameEnd + 1), " ");
    if (nameEnd == std::string::npos || fields.size() < 22) {
        return std::nullopt;
    }
    // Numbered as in proc(5).
    const auto field = [&](std::size_t number) { return leadingInteger(fields[number - 3]).value_or(0); };
    const std::int64_t ticks = field(14) + field(15) + field(16) + field(17);
    return ProcessInfo{.id = id,
                       .parent = static_cast<int>(field(4)),
                       .group = static_cast<int>(field(5)),
                       .cpuTime = ticks * (second / sysconf(_SC_CLK_TCK)),
                       .residentBytes = field(24) * sysconf(_SC_PAGESIZE)};
}

} // namespace

std::vector<ProcessInfo> ProcessTree::scan() {
    std::vector<ProcessInfo> tree;
    std::multimap<int, ProcessInfo> byParent;
    std::set<int> unrelated;
    for (const int id : allProcessIds()) {
        if (unrelated_.contains(id)) {
            unrelated.insert(id);
        } else if (const auto process = readProcess(id); process && id == root_) {
            tree.push_back(*process);
        } else if (process) {
            byParent.emplace(process->parent, *process);
        }
    }
    for (std::size_t next = 0; next < tree.size(); ++next) {
        const int parent = tree[next].id;
        while (const auto child = byParent.extract(parent)) {
            tree.push_back(child.mapped());
        }
    }
    // A process whose parent ended during the scan may still be ours, so it is read again next time.
    for (const auto& [parent, process] : byParent) {
        if (parent == 0 || unrelated.contains(parent)) {
            unrelated.insert(process.id);
        }
    }
    unrelated_ = std::move(unrelated);
    return tree;
}

void signalDescendants(int ancestor, int signal, int group) {
    for (const ProcessInfo& process : ProcessTree(ancestor).scan()) {
        if (process.id != ancestor && (group == 0 || process.group == group)) {
            kill(process.id, signal);
        }
    }
}

} // namespace stepscope
