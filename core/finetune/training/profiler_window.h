#pragma once

#include "core/finetune/training/device.h"

namespace stepscope::finetune {

/// Runs PyTorch's profiler over a run's last steps, so that no clean step follows it. If the profiler
/// fails, the journal says why and training goes on.
class ProfilerWindow {
public:
    ProfilerWindow(const Job& job, const TrainingDevice& device, JournalWriter& journal);

    /// Returns whether this step is profiled.
    bool beginStep(std::int64_t index);
    void endStep() { range_.reset(); }
    /// Writes the trace into the job folder's parent, which holds the journals.
    void finish();

private:
    void start();
    void giveUp(const std::exception& failure);

    const TrainingDevice& device_;
    JournalWriter& journal_;
    std::filesystem::path file_;
    std::int64_t firstStep_;
    bool running_ = false;
    std::optional<at::RecordFunction> range_;
};

} // namespace stepscope::finetune
