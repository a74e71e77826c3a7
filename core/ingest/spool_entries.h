#pragma once

#include "core/collector/spool_format.h"

#include <array>

namespace stepscope::spool {

struct Entry {
    Tag tag = Tag::Began;
    std::array<std::int64_t, 6> numbers{};
    std::string_view text;
};

/// Walks the bytes after a spool's first line.
class EntryReader {
public:
    explicit EntryReader(std::string_view bytes) : rest_(bytes) {}

    /// False at the end, and at an entry that is cut or damaged.
    bool next(Entry& entry);
    [[nodiscard]] bool foundDamage() const { return damaged_; }

private:
    bool readNumber(std::int64_t& number);

    std::string_view rest_;
    bool damaged_ = false;
};

} // namespace stepscope::spool
