#include "core/finetune/models/checkpoint.h"

#include "core/base/error.h"
#include "core/base/small_json.h"

#include <set>

namespace stepscope::finetune {
namespace {

/// Checkpoints of a base model lack the first part of each name, and old ones use TensorFlow's words.
std::vector<std::string> spellingsOf(const std::string& name) {
    std::vector<std::string> names{name};
    for (const auto& [now, old] : {std::pair<std::string, std::string>{"LayerNorm.weight", "LayerNorm.gamma"},
                                   {"LayerNorm.bias", "LayerNorm.beta"},
                                   {"shared.weight", "encoder.embed_tokens.weight"}}) {
        if (name.ends_with(now)) {
            names.push_back(name.substr(0, name.size() - now.size()) + old);
        }
    }
    for (const std::string& spelling : std::vector(names)) {
        names.push_back(spelling.substr(spelling.find('.') + 1));
    }
    return names;
}

} // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder) : folder_(folder) {
    const std::filesystem::path index = folder / "model.safetensors.index.json";
    if (std::filesystem::exists(folder / "model.safetensors") || !std::filesystem::exists(index)) {
        files_.emplace_back(folder / "model.safetensors");
        return;
    }
    const SmallJson listing = SmallJson::parse(readSmallFile(index), index);
    std::set<std::string> shards;
    for (const SmallJson& entry : listing["weight_map"].items) {
        if (shards.insert(entry.text).second) {
            files_.emplace_back(folder / entry.text);
        }
    }
}

std::pair<const TensorFile*, const StoredTensor*> Checkpoint::locate(const std::string& name) const {
    for (const std::string& spelling : spellingsOf(name)) {
        for (const TensorFile& file : files_) {
            if (const auto found = file.tensors().find(spelling); found != file.tensors().end()) {
                return {&file, &found->second};
            }
        }
    }
    return {};
}

Tensor Checkpoint::read(const std::string& name) const {
    static const std::map<std::string, at::ScalarType> types{
        {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}, {"F64", at::kDouble}};
    const auto [file, stored] = locate(name);
    if (file == nullptr) {
        return {};
    }
    const auto type = types.find(stored->type);
    if (type == types.end()) {
        throw Error(file->path().string() + ": " + name + " is stored as " + stored->type +
                    ", which cannot be trained.");
    }
    auto bytes = static_cast<double>(at::elementSize(type->second));
    for (const std::int64_t size : stored->shape) {
        bytes *= static_cast<double>(size);
    }
    if (bytes != static_cast<double>(stored->bytes)) {
        throw Error(file->path().string() + ": the size of " + name + " does not match its shape.");
    }
    const Tensor tensor = at::empty(stored->shape, type->second);
    file->read(*stored, tensor.data_ptr());
    return tensor.to(at::kFloat);
}

void saveTensors(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors) {
    const at::NoGradGuard noGradients;
    Tensor onHost;
    std::vector<TensorToStore> entries;
    for (const NamedTensor& tensor : tensors) {
        const std::int64_t bytes = c10::multiply_integers(tensor.shape) * std::int64_t{sizeof(float)};
        entries.push_back({tensor.name, {"F32", tensor.shape, bytes}, [&] {
                               onHost = tensor.value().to(at::kCPU, at::kFloat).contiguous();
                               return onHost.const_data_ptr();
                           }});
    }
    writeTensorFile(path, entries);
}

} // namespace stepscope::finetune
