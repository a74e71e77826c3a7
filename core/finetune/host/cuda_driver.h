#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stepscope::finetune {

struct CudaGpu {
    std::string name;
    std::string uuid; ///< As NVML writes it.
    std::int64_t memoryBytes = 0;
    int generation = 0; ///< The major compute capability.
};

struct CudaDriver {
    std::vector<CudaGpu> gpus; ///< In CUDA's order.
    bool installed = false;
    std::string whyNoGpu;
};

/// Asks NVIDIA's driver, which is loaded at run time and may be absent.
CudaDriver queryCudaDriver();

} // namespace stepscope::finetune
