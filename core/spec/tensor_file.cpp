#include "core/spec/tensor_file.h"

#include "core/base/error.h"
#include "core/base/small_json.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

namespace stepscope {
namespace {

constexpr std::int64_t headerSizeBytes = 8;

std::int64_t boundedCount(const SmallJson& value) {
    return value.number >= 0 && value.number < 1e18 ? static_cast<std::int64_t>(value.number) : -1;
}

std::string tensorFileHeader(const std::vector<TensorToStore>& tensors) {
    std::string header = R"({"__metadata__":{"format":"pt"})";
    std::int64_t offset = 0;
    for (const TensorToStore& tensor : tensors) {
        std::string shape;
        for (const std::int64_t size : tensor.layout.shape) {
            shape += (shape.empty() ? "" : ",") + std::to_string(size);
        }
        header += ",\"" + tensor.name + R"(":{"dtype":")" + tensor.layout.type + R"(","shape":[)" + shape +
                  R"(],"data_offsets":[)" + std::to_string(offset) + "," +
                  std::to_string(offset + tensor.layout.bytes) + "]}";
        offset += tensor.layout.bytes;
    }
    header += '}';
    header.resize((header.size() + 7) / 8 * 8, ' ');
    return header;
}

} // namespace

TensorFile::TensorFile(std::filesystem::path path) : path_(std::move(path)) {
    constexpr std::int64_t maxHeaderBytes = 100'000'000;
    std::error_code error;
    const auto fileSize = static_cast<std::int64_t>(std::filesystem::file_size(path_, error));
    if (error) {
        throw Error(path_.string() + ": " + error.message() + ".");
    }
    std::int64_t headerSize = 0;
    read({.bytes = headerSizeBytes}, &headerSize);
    if (headerSize < 2 || headerSize > std::min(maxHeaderBytes, fileSize - headerSizeBytes)) {
        throw Error(path_.string() +
                    ": it is not a safetensors file. A Git LFS pointer needs `git lfs pull`.");
    }
    std::string header(headerSize, ' ');
    read({.bytes = headerSize, .offset = headerSizeBytes}, header.data());
    const std::int64_t dataStart = headerSizeBytes + headerSize;
    for (const SmallJson& entry : SmallJson::parse(header, path_).items) {
        const std::vector<SmallJson>& range = entry["data_offsets"].items;
        if (range.size() != 2) {
            continue;
        }
        const std::int64_t begin = boundedCount(range[0]);
        const std::int64_t end = boundedCount(range[1]);
        if (begin < 0 || end < begin || dataStart + end > fileSize) {
            throw Error(path_.string() + ": the file is cut short or damaged at " + entry.key + ".");
        }
        StoredTensor& tensor = tensors_[entry.key];
        tensor = {.type = entry["dtype"].text, .bytes = end - begin, .offset = dataStart + begin};
        std::ranges::transform(entry["shape"].items, std::back_inserter(tensor.shape), boundedCount);
    }
}

void TensorFile::read(const StoredTensor& tensor, void* destination) const {
    std::ifstream file(path_, std::ios::binary);
    if (!file.seekg(tensor.offset).read(static_cast<char*>(destination), tensor.bytes)) {
        throw Error(path_.string() + ": the file is cut short or cannot be read.");
    }
}

void writeTensorFile(const std::filesystem::path& path, const std::vector<TensorToStore>& tensors) {
    const std::string header = tensorFileHeader(tensors);
    const auto headerSize = static_cast<std::int64_t>(header.size());
    const std::filesystem::path partial = path.string() + ".partial";
    std::ofstream file(partial, std::ios::binary);
    const auto write = [&](const void* data, std::int64_t bytes) {
        file.write(static_cast<const char*>(data), bytes);
    };
    write(&headerSize, headerSizeBytes);
    write(header.data(), headerSize);
    for (const TensorToStore& tensor : tensors) {
        write(tensor.data(), tensor.layout.bytes);
    }
    file.close();
    if (!file) {
        const std::string cause = std::generic_category().message(errno);
        std::error_code ignored;
        std::filesystem::remove(partial, ignored);
        throw Error("Cannot write " + path.string() + ": " + cause + ".");
    }
    std::filesystem::rename(partial, path);
}

} // namespace stepscope
