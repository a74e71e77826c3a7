#include "core/ingest/spool_entries.h"

namespace stepscope::spool {
namespace {

/// -1 for an unknown tag.
int numberCountOf(Tag tag) {
    switch (tag) {
    case Tag::Note:
    case Tag::Name: return 0;
    case Tag::Began:
    case Tag::Ended:
    case Tag::Delivered:
    case Tag::Device:
    case Tag::Untimed: return 1;
    case Tag::Clock: return 3;
    case Tag::Lost: return 4;
    case Tag::RuntimeCall:
    case Tag::DriverCall:
    case Tag::Kernel:
    case Tag::Copy:
    case Tag::Set: return 6;
    }
    return -1;
}

} // namespace

bool EntryReader::next(Entry& entry) {
    if (rest_.empty() || damaged_) {
        return false;
    }
    entry.tag = static_cast<Tag>(rest_.front());
    rest_.remove_prefix(1);
    const int count = numberCountOf(entry.tag);
    damaged_ = count < 0;
    for (int index = 0; index < count; ++index) {
        if (!readNumber(entry.numbers[static_cast<std::size_t>(index)])) {
            return false;
        }
    }
    if (entry.tag == Tag::Note || entry.tag == Tag::Name || entry.tag == Tag::Device) {
        std::int64_t length = 0;
        if (!readNumber(length)) {
            return false;
        }
        damaged_ = static_cast<std::size_t>(length) > maxTextLength;
        if (damaged_ || length > std::ssize(rest_)) {
            return false;
        }
        entry.text = rest_.substr(0, static_cast<std::size_t>(length));
        rest_.remove_prefix(entry.text.size());
    }
    return !damaged_;
}

bool EntryReader::readNumber(std::int64_t& number) {
    std::uint64_t zigzag = 0;
    for (unsigned shift = 0; !rest_.empty(); shift += 7) {
        if (shift >= 64) {
            damaged_ = true;
            return false;
        }
        const auto byte = static_cast<std::uint8_t>(rest_.front());
        rest_.remove_prefix(1);
        zigzag |= std::uint64_t{byte & 0x7FU} << shift;
        if (byte < 0x80) {
            number = static_cast<std::int64_t>(zigzag >> 1U ^ -(zigzag & 1U));
            return true;
        }
    }
    return false;
}

} // namespace stepscope::spool
