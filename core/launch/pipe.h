#pragma once

#include "core/base/files.h"

namespace stepscope {

/// Both ends close on exec, and reading never blocks.
struct Pipe {
    FileDescriptor reader;
    FileDescriptor writer;

    /// Throws Error.
    static Pipe open();
};

} // namespace stepscope
