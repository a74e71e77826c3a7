#include "core/finetune/training/device.h"

#include "core/base/error.h"
#include "core/finetune/host/process_memory.h"
#include "core/finetune/training/torch_installation.h"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/StreamGuard.h>

#include <cmath>
#include <cstdlib>

namespace stepscope::finetune {
namespace {

using SpareEvents = std::vector<c10::Event>;

c10::Event takeEvent(SpareEvents& spare) {
    if (spare.empty()) {
        // PyTorch's default flag disables timing; the backend's default enables it.
        return {at::kCUDA, c10::EventFlag::BACKEND_DEFAULT};
    }
    c10::Event event = std::move(spare.back());
    spare.pop_back();
    return event;
}

/// A non-blocking stream from the pool. Each call returns a different one.
c10::Stream sideStream(at::Device device) {
    return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
}

class CudaEventMark final : public DeviceMark {
public:
    CudaEventMark(const c10::Stream& stream, std::shared_ptr<SpareEvents> spare)
        : spare_(std::move(spare)), event_(takeEvent(*spare_)) {
        event_.record(stream);
    }
    ~CudaEventMark() override { spare_->push_back(std::move(event_)); }

    [[nodiscard]] bool reached() const override { return event_.query(); }
    [[nodiscard]] Nanos since(const DeviceMark& earlier) const override {
        const double milliseconds = dynamic_cast<const CudaEventMark&>(earlier).event_.elapsedTime(event_);
        return std::llround(milliseconds * millisecond);
    }

private:
    std::shared_ptr<SpareEvents> spare_;
    c10::Event event_;
};

} // namespace

TrainingDevice::TrainingDevice(const std::string& request) {
    if (request == "cpu") {
        return;
    }
    driver_ = queryCudaDriver();
    const std::size_t colon = request.find(':');
    const int index = colon == std::string::npos ? 0 : std::stoi(request.substr(colon + 1));
    whyNoGpu_ = driver_.gpus.empty() ? driver_.whyNoGpu : loadCudaBackend(driver_, index);
    if (whyNoGpu_.empty()) {
        device_ = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(index));
        at::globalContext().lazyInitDevice(at::kCUDA);
        at::accelerator::setDeviceIndex(device_.index());
        uploads_ = sideStream(device_);
        uploaded_.emplace(at::kCUDA);
    } else if (request != "auto") {
        throw Error("--device " + request + " cannot be used: CUDA is not available, because " + whyNoGpu_ +
                    ". Use --device cpu to train on the CPU.");
    }
}

bool TrainingDevice::supports(const std::string& precision) const {
    if (precision == "tf32") {
        const char* allowed = std::getenv("NVIDIA_TF32_OVERRIDE");
        return isAmpereOrNewer() && (allowed == nullptr || std::string_view(allowed) != "0");
    }
    return precision != "bf16" || !isGpu() || isAmpereOrNewer();
}

void TrainingDevice::describe(JournalWriter& journal) const {
    JournalRecord record("device");
    record.add("kind", isGpu() ? "cuda" : "cpu").add("used", true);
    if (isGpu()) {
        record.add("name", gpu().name)
            .add("index", std::int64_t{device_.index()})
            .add("uuid", gpu().uuid)
            .add("memory_bytes", gpu().memoryBytes);
        journal.fact(FactKey::ComputeCapability, gpu().capability / 10.0);
    } else if (driver_.installed) {
        journal.note("no_cuda", "--device auto chose the CPU, because " + whyNoGpu_ + ".");
    }
    journal.write(record);
    if (!driver_.gpus.empty()) {
        journal.fact(FactKey::AcceleratorsVisible, std::ssize(driver_.gpus));
    }
}

Tensor TrainingDevice::uploadAsync(const Tensor& pinned) const {
    if (!uploads_ || !uploaded_) {
        return pinned;
    }
    const c10::Stream training = at::accelerator::getCurrentStream(device_.index());
    const c10::StreamGuard onUploads(*uploads_);
    Tensor sent = pinned.to(device_, pinned.scalar_type(), /*non_blocking=*/true);
    uploaded_->record(*uploads_);
    uploaded_->block(training);
    // Otherwise the next upload could take this memory while training still reads it.
    sent.record_stream(training);
    return sent;
}

std::function<double()> TrainingDevice::asyncReader(const Tensor& scalar) const {
    Tensor onHost = scalar;
    if (isGpu()) {
        onHost = at::empty({}, at::TensorOptions(at::kFloat).pinned_memory(true))
                     .copy_(scalar, /*non_blocking=*/true);
    }
    return [onHost] { return *onHost.const_data_ptr<float>(); };
}

MarkDevice TrainingDevice::marker() const {
    if (!isGpu()) {
        return {};
    }
    return [training = at::accelerator::getCurrentStream(device_.index()), idle = sideStream(device_),
            spare = std::make_shared<SpareEvents>()](DeviceQueue queue) {
        return std::make_unique<CudaEventMark>(queue == DeviceQueue::Idle ? idle : training, spare);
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

void TrainingDevice::resetMemoryStats() const {
    if (isGpu()) {
        at::accelerator::emptyCache();
        at::accelerator::resetPeakStats(device_.index());
    }
}

void TrainingDevice::synchronize() const {
    if (isGpu()) {
        at::accelerator::synchronizeDevice(device_.index());
    }
}

} // namespace stepscope::finetune
