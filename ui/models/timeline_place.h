#pragma once

#include "core/run/run.h"

namespace stepscope::ui {

/// Where a click on a dip or a kernel sends the timeline.
struct TimelinePlace {
    std::size_t run = 0; ///< An index into Workspace::runs().
    int rank = 0;
    Span span;          ///< On the run's clock. Empty where a kernel is asked for.
    std::string kernel; ///< A full name.
};

} // namespace stepscope::ui
