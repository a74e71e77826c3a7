#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// Moves a script's copies to the GPU from `other` to `transfer`. The recorder cannot mark them, since
/// libraries recognise `Tensor.to` by identity. So they are found among the captured kernels, and the other
/// steps are taken to copy for as long; without kernels, the stack samples give their share.
void separateUploads(Run& run, int rank, PhaseLine& phases, const std::optional<Trace>& trace);

} // namespace stepscope
