#pragma once

#include "core/finetune/aten.h"
#include "core/finetune/host/cuda_driver.h"
#include "core/finetune/host/step_log.h"

namespace stepscope::finetune {

/// Where training runs.
class TrainingDevice {
public:
    /// Must come before any other use of LibTorch, which looks for CUDA only once. Throws Error where CUDA
    /// was asked for and cannot be had.
    explicit TrainingDevice(const std::string& request);

    [[nodiscard]] at::Device device() const { return device_; }
    [[nodiscard]] bool isGpu() const { return device_.is_cuda(); }
    /// Only on a GPU.
    [[nodiscard]] const CudaGpu& gpu() const { return driver_.gpus.at(device_.index()); }
    /// Whether this precision has a path of its own here. A CPU can emulate both 16-bit ones.
    [[nodiscard]] bool supports(const std::string& precision) const;

    void describe(JournalWriter& journal) const;
    /// Empty on a CPU.
    [[nodiscard]] MarkDevice marker() const;
    /// On a GPU, the allocator's peak since the last call; else what is resident now.
    [[nodiscard]] std::optional<std::int64_t> memoryBytes() const;
    void waitUntilIdle() const;

private:
    at::Device device_ = at::kCPU;
    CudaDriver driver_;
    std::string whyNoGpu_;
};

} // namespace stepscope::finetune
