#pragma once

#include "core/finetune/aten.h"

#include <functional>

namespace stepscope::finetune {

/// The bytes that `work` allocates on this thread and leaves alive, such as what it saves for the backward
/// pass. Its result's own are left out. It watches every operator, which slows them.
std::int64_t retainedBytes(const std::function<Tensor()>& work);

} // namespace stepscope::finetune
