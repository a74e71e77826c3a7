#pragma once

#include "core/finetune/aten.h"

#include <string_view>

namespace stepscope::finetune {

/// Marks a module's call in the profiler's trace for as long as it lives. Outside the window it does nothing.
class ModuleRange {
public:
    /// `path` is as in transformers. With an empty one, the time stays the caller's.
    ModuleRange(std::string_view className, std::string_view path) : range_(at::RecordScope::USER_SCOPE) {
        if (range_.isActive() && !path.empty()) {
            range_.before(std::string("nn.Module: ").append(className).append(" at ").append(path));
        }
    }

private:
    at::RecordFunction range_;
};

} // namespace stepscope::finetune
