#pragma once

#include "core/collector/injection.h"

#include <cstdlib>
#include <dlfcn.h>

namespace stepscope {

/// For a C++ training process, before it starts a profiler: ends the collector's capture, if there is one.
/// Synchronise the devices first. Returns whether CUPTI is free.
inline bool stopCollector() {
    const char* path = std::getenv("STEPSCOPE_COLLECTOR");
    void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    void* stop = library != nullptr ? dlsym(library, "stepscopeCollectorStop") : nullptr;
    return stop == nullptr || reinterpret_cast<decltype(stepscopeCollectorStop)*>(stop)(nullptr) != 0;
}

} // namespace stepscope
