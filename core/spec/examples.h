#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

// Standard library only: the launcher writes these files and the worker reads them.
namespace stepscope {

/// Rows of token ids, end to end.
struct TokenRows {
    std::vector<std::int32_t> tokens;
    std::vector<std::int64_t> ends;

    [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(ends.size()); }
    [[nodiscard]] std::span<const std::int32_t> row(std::int64_t index) const;
    void endRow() { ends.push_back(static_cast<std::int64_t>(tokens.size())); }
};

/// A tokenized data set. `labels` are for classification and `targets` for sequence to sequence.
struct Examples {
    TokenRows inputs;
    TokenRows targets;
    std::vector<std::int64_t> labels;

    static Examples load(const std::filesystem::path& path);
    void save(const std::filesystem::path& path) const;
};

/// The examples of each batch, end to end. Every engine follows it, starting again where it runs out.
struct BatchOrder {
    std::vector<std::int64_t> training;
    std::vector<std::int64_t> evaluation;

    static BatchOrder load(const std::filesystem::path& path);
    void save(const std::filesystem::path& path) const;
};

} // namespace stepscope
