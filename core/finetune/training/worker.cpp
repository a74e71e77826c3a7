#include "core/finetune/worker.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/finetune/host/process_memory.h"
#include "core/finetune/training/torch_installation.h"
#include "core/finetune/training/training_loop.h"

#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>

#include <set>

namespace stepscope::finetune {
namespace {

void configureTorch(const Job& job, const TrainingDevice& device) {
    const FinetuneSpec& spec = job.spec;
    if (spec.precision == "bf16" && !device.supports("bf16")) {
        throw Error("--precision bf16 needs an Ampere GPU or newer, and this is a " + device.gpu().name +
                    ". Use fp16.");
    }
    if (spec.memoryLimitGb > 0 && device.isGpu()) {
        throw Error("--memory-limit applies only to training on the CPU.");
    }
    // PyTorch's own default does not know of a container's quota.
    const std::int64_t usual = std::clamp<std::int64_t>(job.usableCores, 1, at::get_num_threads());
    at::set_num_threads(static_cast<int>(spec.threads > 0 ? spec.threads : usual));
    allowTf32(spec.precision == "tf32");
    at::manual_seed(spec.seed);
    // With one device, handing each backward pass to another thread only costs time.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

void configureMemory(const Job& job, const TrainingDevice& device) {
    if (device.isGpu()) {
        device.resetMemoryStats();
        return;
    }
    keepFreedMemory();
    const auto asked = static_cast<std::int64_t>(job.spec.memoryLimitGb * 1e9);
    if (const std::int64_t limit = asked > 0 ? asked : job.availableMemoryBytes; limit > 0) {
        limitMemoryGrowth(limit);
    }
}

/// For the memory profile, which folds repeated layers as the recorder does.
void describeWeight(const std::string& name, const Tensor& weight, const Optimizer& optimizer,
                    JournalWriter& journal) {
    std::vector<std::string> path;
    for (const std::string_view part : splitAt(std::string_view(name).substr(0, name.rfind('.')), '.')) {
        path.emplace_back(part.find_first_not_of("0123456789") == std::string_view::npos ? "*" : part);
    }
    std::vector<std::string> sizes;
    for (const std::int64_t size : weight.sizes()) {
        sizes.push_back(std::to_string(size));
    }
    const auto write = [&](const char* role, std::int64_t copies) {
        journal.write(JournalRecord("tensors")
                          .add("role", role)
                          .add("module", joined(path, "."))
                          .add("shape", joined(sizes, ","))
                          .add("bytes", copies * static_cast<std::int64_t>(weight.nbytes())));
    };
    write("parameters", 1);
    write("optimizer", weight.requires_grad() ? optimizer.moments() : 0);
}

void describeModel(const Job& job, Learner& learner, JournalWriter& journal) {
    std::int64_t total = 0;
    std::int64_t trainable = 0;
    for (const auto& [name, tensor] : learner.parameters().all()) {
        total += tensor.numel();
        trainable += tensor.requires_grad() ? tensor.numel() : 0;
        describeWeight(name, tensor, learner.optimizer(), journal);
    }
    journal.observed(SettingKey::Model, learner.model().className());
    journal.observed(SettingKey::Parameters, total);
    journal.observed(SettingKey::TrainableParameters, trainable);
    journal.observed(SettingKey::Optimizer, learner.optimizer().className());
    journal.observed(SettingKey::FusedOptimizer, true);
    journal.observed(SettingKey::GradClipping, true);
    journal.observed(SettingKey::Threads, std::int64_t{at::get_num_threads()});
    journal.observed(SettingKey::WorldSize, std::int64_t{1});
    journal.observed(SettingKey::DevicesUsed, std::int64_t{1});
    journal.observed(SettingKey::Compiled, false);
    journal.fact(FactKey::ModelConfig, job.config);
    journal.fact(FactKey::FrozenLayers, learner.parameters().frozenLayers());
    journal.fact(FactKey::Lora, learner.parameters().hasAdapters());
}

/// Keeps the best of several measurements, since other processes can only make one worse.
class MatmulSpeeds {
public:
    MatmulSpeeds(const TrainingDevice& device, const std::set<std::string>& precisions) : device_(device) {
        for (const std::string& precision : precisions) {
            if (device.supports(precision)) {
                best_[precision] = 0;
            }
        }
    }

    const std::map<std::string, double>& measure() {
        for (auto& [precision, flops] : best_) {
            flops = std::max(flops, measureMatmul(device_, precision));
        }
        return best_;
    }

    void measureInto(JournalWriter& journal) {
        for (const auto& [precision, flops] : measure()) {
            journal.fact({FactKey::MatmulFlops, precision}, flops);
        }
    }

private:
    const TrainingDevice& device_;
    std::map<std::string, double> best_;
};

void saveTunedModel(const Job& job, const Learner& learner, JournalWriter& journal) {
    journal.stage("Saving the model");
    const Nanos start = monotonicNow();
    learner.parameters().saveModel(std::filesystem::path(job.spec.saveTo) / "model.safetensors");
    journal.write(
        JournalRecord("span").add("phase", "checkpoint").add("start", start).add("end", monotonicNow()));
}

} // namespace

void train(const Job& job, JournalWriter& journal) {
    journal.fact(FactKey::Framework, "libtorch");
    journal.fact({FactKey::Version, "torch"}, loadedTorchVersion());
    const TrainingDevice device(job.spec.device);
    device.describe(journal);
    configureTorch(job, device);
    MatmulSpeeds speeds(device, {"fp32", job.spec.precision});
    // The collector would count these products among the run's kernels.
    if (!job.spec.kernels.starts_with("cupti")) {
        speeds.measureInto(journal);
    }
    configureMemory(job, device);
    {
        journal.stage(job.spec.weights == "pretrained" ? "Loading weights" : "Making random weights");
        Learner learner(job, device);
        describeModel(job, learner, journal);
        journal.stage("Running the first step");
        TrainingLoop(job, device, learner, journal).run();
        if (!job.spec.saveTo.empty()) {
            saveTunedModel(job, learner, journal);
        }
    }
    if (job.spec.memoryLimitGb == 0) {
        speeds.measureInto(journal);
    }
}

void writeGradients(const Job& job, const std::filesystem::path& output) {
    const TrainingDevice device(job.spec.device);
    configureTorch(job, device);
    Learner learner(job, device);
    Tensor total = at::zeros({}, at::TensorOptions(device.device()));
    for (std::int64_t index = 0; index < job.spec.gradAccum; ++index) {
        const Tensor loss = learner.forward(learner.transfer(learner.fetch(job.order.training, index)));
        learner.backward(loss);
        total = total + loss.detach();
    }
    std::vector<NamedTensor> tensors{{"loss", {}, [total] { return total; }}};
    for (const auto& [name, tensor] : learner.parameters().all()) {
        if (tensor.grad().defined()) {
            tensors.push_back({name, tensor.sizes().vec(), [gradient = tensor.grad()] { return gradient; }});
        }
    }
    saveTensors(output, tensors);
}

std::string measureDevice(const FinetuneSpec& spec) {
    const TrainingDevice device(spec.device);
    if (spec.threads > 0) {
        at::set_num_threads(static_cast<int>(spec.threads));
    }
    JournalRecord record("measurement");
    if (device.isGpu()) {
        record.add("gpu", device.gpu().name).add("memory_bytes", device.gpu().memoryBytes);
    }
    MatmulSpeeds speeds(device, {"fp32", "tf32", "fp16", "bf16"});
    speeds.measure();
    for (const auto& [precision, flops] : speeds.measure()) {
        record.add(precision, flops);
    }
    return record.line();
}

bool isOutOfMemory(const std::exception& failure) {
    const std::string_view message = failure.what();
    // When oneDNN gets no memory for a kernel, its message does not mention memory.
    return dynamic_cast<const Error*>(&failure) == nullptr &&
           (containsAny(message, {"out of memory", "can't allocate memory", "bad_alloc", "ALLOC_FAILED"}) ||
            message.substr(0, message.find('\n')) == "could not create a primitive");
}

std::string describeFailure(const std::exception& failure) {
    if (isOutOfMemory(failure)) {
        return "Out of memory. Lower --batch or --seq-len, or add --grad-checkpointing.";
    }
    const std::string message = failure.what();
    return dynamic_cast<const Error*>(&failure) != nullptr
               ? message
               : "LibTorch failed: " + message.substr(0, message.find('\n'));
}

} // namespace stepscope::finetune
