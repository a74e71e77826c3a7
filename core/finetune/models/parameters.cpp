#include "core/finetune/models/parameters.h"

#include "core/base/error.h"

#include <cmath>

namespace stepscope::finetune {

Parameters::Parameters(const Job& job, at::Device device) : job_(job), device_(device) {
    if (job.spec.weights == "pretrained") {
        checkpoint_.emplace(job.modelFolder);
    }
}

std::vector<Tensor> Parameters::trainable() const {
    std::vector<Tensor> tensors;
    for (const auto& [name, tensor] : all_) {
        if (tensor.requires_grad()) {
            tensors.push_back(tensor);
        }
    }
    return tensors;
}

void Parameters::saveModel(const std::filesystem::path& file) const {
    std::vector<NamedTensor> tensors;
    for (const auto& [name, tensor] : all_) {
        const auto adapted = adapted_.find(name);
        const Linear whole = adapted == adapted_.end() ? Linear{tensor} : adapted->second;
        if (name.find(".lora_") == std::string::npos) {
            tensors.push_back({name, tensor.sizes().vec(), [whole] { return whole.mergedWeight(); }});
        }
    }
    saveTensors(file, tensors);
}

void Parameters::saveCheckpoint(const std::filesystem::path& file) const {
    std::vector<NamedTensor> tensors;
    for (const auto& [name, tensor] : all_) {
        if (tensor.requires_grad() || !hasAdapters()) {
            tensors.push_back({name, tensor.sizes().vec(), [value = tensor] { return value; }});
        }
    }
    saveTensors(file, tensors);
}

Scope::Scope(Parameters& parameters) : parameters_(&parameters) {}

Scope Scope::operator/(const std::string& name) const {
    Scope part = *this;
    part.prefix_ += name + '.';
    return part;
}

Scope Scope::embeddings() const {
    Scope part = *this;
    part.frozen_ = parameters_->frozenLayers() > 0;
    return part;
}

Scope Scope::layer(const std::string& name, std::int64_t index, std::int64_t depth) const {
    Scope part = *this / name / std::to_string(index);
    part.frozen_ = depth + index < parameters_->frozenLayers();
    return part;
}

Scope Scope::optional() const {
    Scope part = *this;
    part.optional_ = true;
    return part;
}

Scope Scope::head() const {
    Scope part = optional();
    part.head_ = true;
    return part;
}

Tensor Scope::load(const std::string& name, at::IntArrayRef shape) const {
    const std::optional<Checkpoint>& checkpoint = parameters_->checkpoint_;
    if (!checkpoint) {
        return {};
    }
    Tensor stored = checkpoint->read(prefix_ + name);
    if (stored.defined() && stored.sizes() == shape) {
        return stored;
    }
    if (optional_) {
        return {};
    }
    const std::string cause =
        stored.defined() ? c10::str(" has the shape ", stored.sizes(), ", not ", shape) : " is missing";
    throw Error(checkpoint->folder().string() + ": the weights do not match config.json: " + prefix_ + name +
                cause + ".");
}

Tensor Scope::keep(const std::string& name, const Tensor& value, bool trainable) const {
    return parameters_->all_
        .emplace_back(prefix_ + name, value.to(parameters_->device_).requires_grad_(trainable))
        .second;
}

Tensor Scope::weight(const std::string& name, at::IntArrayRef shape, double mean, double deviation) const {
    Tensor value = load(name, shape);
    if (!value.defined()) {
        value = deviation > 0 ? at::empty(shape).normal_(mean, deviation) : at::full(shape, mean);
    }
    return keep(name, value, !frozen_ && (head_ || parameters_->job_.spec.loraRank == 0));
}

Linear Scope::linear(const std::string& name, std::int64_t inputs, std::int64_t outputs,
                     const LinearForm& form) const {
    Linear block{.transposed = form.transposed, .path = prefix_ + name};
    block.weight = form.transposed ? table(name, inputs, outputs, form.deviation)
                                   : table(name, outputs, inputs, form.deviation);
    if (form.bias) {
        block.bias = weight(name + ".bias", {outputs}, 0, 0);
    }
    if (const std::int64_t rank = parameters_->job_.spec.loraRank; rank > 0 && form.adapted && !frozen_) {
        const double bound = 1 / std::sqrt(static_cast<double>(inputs));
        block.down = keep(name + ".lora_A.weight", at::empty({rank, inputs}).uniform_(-bound, bound), true);
        block.up = keep(name + ".lora_B.weight", at::zeros({outputs, rank}), true);
        parameters_->adapted_[prefix_ + name + ".weight"] = block;
    }
    return block;
}

Tensor Scope::table(const std::string& name, std::int64_t rows, std::int64_t width, double deviation) const {
    return weight(name + ".weight", {rows, width}, 0,
                  deviation > 0 ? deviation : architecture().initializerRange);
}

Norm Scope::layerNorm(const std::string& name) const {
    Norm norm = rmsNorm(name, architecture().width);
    norm.bias = weight(name + ".bias", {architecture().width}, 0, 0);
    return norm;
}

Norm Scope::rmsNorm(const std::string& name, std::int64_t width) const {
    return {.weight = weight(name + ".weight", {width}, 1, 0),
            .epsilon = architecture().normEpsilon,
            .path = prefix_ + name};
}

} // namespace stepscope::finetune
