#pragma once

#include "core/base/files.h"

#include <deque>
#include <unordered_map>

namespace stepscope {

/// A pickle's lists, dictionaries, texts and numbers. Nothing in it is executed: an opcode that names or
/// calls anything is an error.
class PickleData {
public:
    struct Node {
        std::int64_t number = 0;
        std::string_view text;
        std::vector<const Node*> items; ///< A dictionary's keys and values take turns.

        /// An empty node where the dictionary lacks the key.
        [[nodiscard]] const Node& operator[](std::string_view key) const;
    };

    /// Throws Error.
    explicit PickleData(const std::filesystem::path& path);
    PickleData(const PickleData&) = delete;
    PickleData& operator=(const PickleData&) = delete;

    [[nodiscard]] const Node& root() const { return *stack_.back(); }

private:
    bool runOpcode();
    std::string_view take(std::uint64_t size);
    std::uint64_t takeNumber(std::size_t size);
    Node& push();
    Node& top();
    /// Moves the topmost nodes to the end of the container, or into a new one.
    void collect(std::size_t count, bool intoNew);
    std::size_t countSinceMark();
    void recall(std::uint64_t key);

    std::filesystem::path path_;
    std::string bytes_;
    std::string_view rest_;
    std::deque<Node> nodes_;
    std::vector<Node*> stack_;
    std::vector<std::size_t> marks_;
    std::unordered_map<std::uint64_t, Node*> memo_;
};

} // namespace stepscope
