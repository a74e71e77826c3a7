#pragma once

#include "core/run/run.h"

#include <iosfwd>

namespace stepscope {

/// A trace in the PyTorch profiler's dialect, which Perfetto opens and `import` reads back with the same
/// ranks and kernels. Ranks become processes of one trace.
void writeChromeTrace(const Capture& capture, std::ostream& out);

} // namespace stepscope
