#pragma once

#include "core/finetune/aten.h"
#include "core/finetune/host/cuda_driver.h"
#include "core/finetune/host/step_log.h"

#include <c10/core/Event.h>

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
    [[nodiscard]] bool isAmpereOrNewer() const { return isGpu() && gpu().capability >= 80; }
    /// Whether this precision has a path of its own here. A CPU can emulate both 16-bit ones.
    [[nodiscard]] bool supports(const std::string& precision) const;

    void describe(JournalWriter& journal) const;
    /// Starts copying page-locked memory to the GPU, beside the work already queued. Later work waits for it.
    [[nodiscard]] Tensor uploadAsync(const Tensor& pinned) const;
    /// Reads a scalar without waiting. Call the result only once the device has done what is queued now.
    [[nodiscard]] std::function<double()> asyncReader(const Tensor& scalar) const;
    /// Empty on a CPU.
    [[nodiscard]] MarkDevice marker() const;
    /// On a GPU, the allocator's peak since the last call; else what is resident now.
    [[nodiscard]] std::optional<std::int64_t> memoryBytes() const;
    /// On a GPU, gives cached memory back and starts a new peak.
    void resetMemoryStats() const;
    void synchronize() const;

private:
    at::Device device_ = at::kCPU;
    CudaDriver driver_;
    std::string whyNoGpu_;
    std::optional<c10::Stream> uploads_;
    mutable std::optional<c10::Event> uploaded_;
};

} // namespace stepscope::finetune
