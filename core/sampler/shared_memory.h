#pragma once

#include "core/sampler/process_tree.h"

#include <map>

namespace stepscope {

/// Forked workers share most of their pages, so resident sizes must not be added up. Proportional sizes can
/// be, but take tens of milliseconds to read, so they are read rarely and the resident sizes carry them
/// forward.
class ProcessMemory {
public:
    struct Reading {
        std::int64_t total = 0;
        std::int64_t besideLargest = 0;
    };

    Reading read(const std::vector<ProcessInfo>& processes);

private:
    std::map<int, std::int64_t> countedElsewhere_; ///< By process: resident bytes less proportional ones.
    Nanos nextReading_ = 0;
};

} // namespace stepscope
