#pragma once

#include "core/base/time.h"
#include "core/launch/progress.h"

namespace stepscope::cli {

/// Shows progress on standard error: one line that rewrites itself on a terminal, else a line now and then.
class ProgressLine {
public:
    ProgressLine();
    ~ProgressLine();
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;

    void show(const Progress& progress);
    /// Call before printing anything else.
    void clear();

private:
    bool onTerminal_;
    bool visible_ = false;
    std::string lastStage_;
    Nanos lastPrinted_ = 0;
};

} // namespace stepscope::cli
