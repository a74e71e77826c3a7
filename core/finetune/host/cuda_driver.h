#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace stepscope::finetune {

struct CudaGpu {
    std::string name;
    std::string uuid; ///< As NVML writes it.
    std::int64_t memoryBytes = 0;
    int capability = 0; ///< 75 for compute capability 7.5.
};

struct CudaDriver {
    std::vector<CudaGpu> gpus; ///< In CUDA's order.
    bool installed = false;
    int cudaVersion = 0; ///< The newest that it runs: 12040 for CUDA 12.4.
    std::string whyNoGpu;
};

/// Asks NVIDIA's driver, which is loaded at run time and may be absent.
CudaDriver queryCudaDriver();

using Uuid = std::array<unsigned char, 16>;

/// NVML's name for a device. A MIG slice is one whose own UUID is not its card's.
std::string nvmlUuid(const Uuid& own, const Uuid& card);

/// Why a PyTorch built for this CUDA version cannot run on the driver, or nothing.
std::string whyDriverIsTooOld(const CudaDriver& driver, int builtForCuda);

/// Why a PyTorch has no kernels for this GPU, or nothing. `buildFlags` has nvcc's `arch=compute_NN` flags.
std::string whyGpuIsTooOld(const CudaGpu& gpu, const std::string& buildFlags);

} // namespace stepscope::finetune
