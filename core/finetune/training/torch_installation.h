#pragma once

#include <string>

namespace stepscope::finetune {

/// The version of the LibTorch that is loaded, such as "2.14.1".
std::string loadedTorchVersion();

/// Loads LibTorch's CUDA half. Returns why that failed, or nothing.
std::string loadCudaBackend();

} // namespace stepscope::finetune
