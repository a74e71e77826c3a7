#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

// The safetensors format, which holds weights, token ids and the order of batches. Standard library only.
namespace stepscope {

struct StoredTensor {
    std::string type; ///< As the format names it: F32, BF16, I64.
    std::vector<std::int64_t> shape;
    std::int64_t bytes = 0;
    std::int64_t offset = 0; ///< From the start of the file.
};

/// Every function throws Error, naming the file.
class TensorFile {
public:
    explicit TensorFile(std::filesystem::path path);

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
    /// `destination` has room for tensor.bytes.
    void read(const StoredTensor& tensor, void* destination) const;
    /// An I32 or I64 tensor, flattened. Empty where the file lacks it.
    template <typename Integer>
    [[nodiscard]] std::vector<Integer> integers(const std::string& name) const {
        const auto found = tensors_.find(name);
        if (found == tensors_.end()) {
            return {};
        }
        std::vector<Integer> values((found->second.bytes + sizeof(Integer) - 1) / sizeof(Integer));
        read(found->second, values.data());
        return values;
    }

private:
    std::filesystem::path path_;
    std::map<std::string, StoredTensor> tensors_;
};

struct TensorToStore {
    std::string name;
    StoredTensor layout;
    /// Called once, so that only one tensor need be in host memory at a time.
    std::function<const void*()> data;
};

/// `values` must outlive the write.
template <typename Integer>
TensorToStore integersToStore(std::string name, const std::vector<Integer>& values) {
    const auto count = static_cast<std::int64_t>(values.size());
    constexpr std::int64_t size = sizeof(Integer);
    return {std::move(name), {size == 4 ? "I32" : "I64", {count}, count * size}, [&values] {
                return values.data();
            }};
}

/// Replaces `path` only once the file is whole. Names must need no escaping in JSON.
void writeTensorFile(const std::filesystem::path& path, const std::vector<TensorToStore>& tensors);

} // namespace stepscope
