#pragma once

#include "core/finetune/aten.h"

namespace stepscope::finetune {

/// As at::dropout in training, and seeded by the same generator. On a CPU, PyTorch's masks cost a small model
/// an eighth of its step, so they are drawn with a cheaper hash.
Tensor dropOut(const Tensor& input, double rate);

} // namespace stepscope::finetune
