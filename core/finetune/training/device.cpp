#include "core/finetune/training/device.h"

#include "core/finetune/host/process_memory.h"
#include "core/finetune/training/torch_installation.h"
#include "core/run/error.h"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/Event.h>

#include <cmath>
#include <cstdlib>

namespace stepscope::finetune {
namespace {

class CudaEventMark final : public DeviceMark {
public:
    explicit CudaEventMark(const c10::Stream& stream) { event_.record(stream); }

    [[nodiscard]] bool reached() const override { return event_.query(); }
    [[nodiscard]] Nanos since(const DeviceMark& earlier) const override {
        const double milliseconds = dynamic_cast<const CudaEventMark&>(earlier).event_.elapsedTime(event_);
        return std::llround(milliseconds * millisecond);
    }

private:
    // Unlike PyTorch's default, the backend's keeps the time.
    c10::Event event_{at::kCUDA, c10::EventFlag::BACKEND_DEFAULT};
};

} // namespace

TrainingDevice::TrainingDevice(const std::string& request) {
    if (request == "cpu") {
        return;
    }
    driver_ = queryCudaDriver();
    whyNoGpu_ = driver_.gpus.empty() ? driver_.whyNoGpu : loadCudaBackend();
    const std::size_t colon = request.find(':');
    const int index = colon == std::string::npos ? 0 : std::stoi(request.substr(colon + 1));
    if (whyNoGpu_.empty() && index >= std::ssize(driver_.gpus)) {
        whyNoGpu_ = "the visible GPUs are numbered 0 to " + std::to_string(driver_.gpus.size() - 1);
    }
    if (whyNoGpu_.empty()) {
        device_ = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(index));
        at::globalContext().lazyInitDevice(at::kCUDA);
        at::accelerator::setDeviceIndex(device_.index());
    } else if (request != "auto") {
        throw Error("--device " + request + " cannot be used: CUDA is not available, because " + whyNoGpu_ +
                    ". Use --device cpu to train on the CPU.");
    }
}

bool TrainingDevice::supports(const std::string& precision) const {
    constexpr int ampere = 8;
    if (precision == "tf32") {
        const char* allowed = std::getenv("NVIDIA_TF32_OVERRIDE");
        return isGpu() && gpu().generation >= ampere &&
               (allowed == nullptr || std::string_view(allowed) != "0");
    }
    return precision != "bf16" || !isGpu() || gpu().generation >= ampere;
}

void TrainingDevice::describe(JournalWriter& journal) const {
    JournalRecord record("device");
    record.add("kind", isGpu() ? "cuda" : "cpu").add("used", true);
    if (isGpu()) {
        record.add("name", gpu().name)
            .add("index", std::int64_t{device_.index()})
            .add("uuid", gpu().uuid)
            .add("memory_bytes", gpu().memoryBytes);
    } else if (driver_.installed) {
        journal.note("no_cuda", "--device auto chose the CPU, because " + whyNoGpu_ + ".");
    }
    journal.write(record);
    if (!driver_.gpus.empty()) {
        journal.fact("accelerators_visible", std::ssize(driver_.gpus));
    }
}

MarkDevice TrainingDevice::marker() const {
    if (!isGpu()) {
        return {};
    }
    return [stream = at::accelerator::getCurrentStream(device_.index())] {
        return std::make_unique<CudaEventMark>(stream);
    };
}

std::optional<std::int64_t> TrainingDevice::memoryBytes() const {
    if (!isGpu()) {
        return residentBytes();
    }
    const std::int64_t peak = at::accelerator::getDeviceStats(device_.index()).allocated_bytes[0].peak;
    at::accelerator::resetPeakStats(device_.index());
    return peak;
}

void TrainingDevice::waitUntilIdle() const {
    if (isGpu()) {
        at::accelerator::synchronizeDevice(device_.index());
    }
}

} // namespace stepscope::finetune
