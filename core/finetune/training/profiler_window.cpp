#include "core/finetune/training/profiler_window.h"

#include "core/collector/handover.h"
#include "core/finetune/worker.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include <algorithm>

namespace stepscope::finetune {
namespace {

namespace kineto = torch::autograd::profiler;
using torch::profiler::impl::ActivityType;

/// Up to three, fewer where that would leave few clean steps or make a large trace. The first includes
/// the profiler's start-up, so measuring a GPU's idle time needs at least two.
std::int64_t profiledSteps(const FinetuneSpec& spec, const TrainingDevice& device) {
    if (spec.kernels == "off") {
        return 0;
    }
    const std::int64_t minSteps = device.isGpu() && spec.steps > 2 ? 2 : 1;
    return std::clamp<std::int64_t>(std::min(spec.steps / 4, 8 / spec.gradAccum), minSteps, 3);
}

} // namespace

ProfilerWindow::ProfilerWindow(const Job& job, const TrainingDevice& device, JournalWriter& journal)
    : device_(device), journal_(journal), file_(job.folder.parent_path() / "worker-trace.json"),
      firstStep_(job.spec.steps - profiledSteps(job.spec, device)) {}

void ProfilerWindow::start() {
    const torch::profiler::impl::ProfilerConfig config(torch::profiler::impl::ProfilerState::KINETO,
                                                       /*report_input_shapes=*/true, /*profile_memory=*/true);
    std::set<ActivityType> activities{ActivityType::CPU};
    if (device_.isGpu()) {
        activities.insert(ActivityType::CUDA);
    }
    try {
        device_.synchronize();
        if (!stopCollector()) {
            throw std::runtime_error("the collector could not give CUPTI back");
        }
        kineto::prepareProfiler(config, activities);
        kineto::enableProfiler(config, activities);
        running_ = true;
    } catch (const std::exception& failure) {
        giveUp(failure);
    }
}

bool ProfilerWindow::beginStep(std::int64_t index) {
    if (index == firstStep_) {
        start();
    }
    if (running_) {
        range_.emplace(at::RecordScope::USER_SCOPE);
        range_->before("ProfilerStep#" + std::to_string(index));
    }
    return running_ || index == firstStep_;
}

void ProfilerWindow::finish() {
    if (!std::exchange(running_, false)) {
        return;
    }
    try {
        kineto::disableProfiler()->save(file_);
        journal_.write(
            JournalRecord("trace").add("file", file_.filename().string()).add("first_step", firstStep_));
    } catch (const std::exception& failure) {
        giveUp(failure);
    }
}

void ProfilerWindow::giveUp(const std::exception& failure) {
    journal_.note("profiler_failed", "Kernels were not captured. " + describeFailure(failure));
}

} // namespace stepscope::finetune
