#pragma once

#include "core/finetune/host/cuda_driver.h"

namespace stepscope::finetune {

/// The version of the LibTorch that is loaded, such as "2.14.1".
std::string loadedTorchVersion();

/// Loads LibTorch's CUDA half. Returns why it cannot train on this one of the driver's GPUs, or nothing.
std::string loadCudaBackend(const CudaDriver& driver, int index);

} // namespace stepscope::finetune
