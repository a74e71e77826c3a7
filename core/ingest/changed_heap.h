#pragma once

#include "core/run/run.h"

namespace stepscope {

/// The recorder's note that it could not put the C allocator back as it was before the kernel window.
inline constexpr std::string_view heapChangedNote = "window_changed_heap";

/// Where that has changed their speed, leaves the steps after the window out of the headline figures.
void setApartStepsOnChangedHeap(Run& run);

} // namespace stepscope
