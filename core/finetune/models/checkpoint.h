#pragma once

#include "core/finetune/aten.h"
#include "core/spec/tensor_file.h"

namespace stepscope::finetune {

/// A model folder's safetensors files, whole or sharded.
class Checkpoint {
public:
    explicit Checkpoint(const std::filesystem::path& folder);

    [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
    [[nodiscard]] bool has(const std::string& name) const { return locate(name).first != nullptr; }
    /// As float32 on the CPU; undefined where the checkpoint lacks it.
    [[nodiscard]] Tensor read(const std::string& name) const;

private:
    [[nodiscard]] std::pair<const TensorFile*, const StoredTensor*> locate(const std::string& name) const;

    std::filesystem::path folder_;
    std::vector<TensorFile> files_;
};

struct NamedTensor {
    std::string name;
    std::vector<std::int64_t> shape;
    std::function<Tensor()> value;
};

/// Writes float32.
void saveTensors(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors);

} // namespace stepscope::finetune
