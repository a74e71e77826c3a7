#pragma once

#include "core/base/time.h"

#include <set>
#include <vector>

namespace stepscope {

struct ProcessInfo {
    int id = 0;
    int parent = 0;
    int group = 0;
    Nanos cpuTime = 0; ///< With that of the children that it has waited for.
    std::int64_t residentBytes = 0;
};

/// Follows one process and its descendants.
class ProcessTree {
public:
    explicit ProcessTree(int root) : root_(root) {}

    /// The root, then its descendants, each after its parent.
    std::vector<ProcessInfo> scan();

private:
    int root_;
    std::set<int> unrelated_; ///< Not descendants. Remembered so that each is read only once.
};

/// Sends a signal to a process's descendants: all of them, or those in one process group.
void signalDescendants(int ancestor, int signal, int group = 0);

} // namespace stepscope
