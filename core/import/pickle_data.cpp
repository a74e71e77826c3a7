#include "core/import/pickle_data.h"
#include "core/base/byte_stream.h"
#include "core/base/units.h"

namespace stepscope {
namespace {

constexpr std::size_t maxPickleBytes = std::size_t{512} << 20U;
constexpr std::size_t maxPickleItems = 20'000'000;

} // namespace

const PickleData::Node& PickleData::Node::operator[](std::string_view key) const {
    // The dictionaries that are read have a dozen keys, and a hostile one could be shared by a million rows.
    constexpr std::size_t maxSearched = 128;
    static const Node nothing;
    for (std::size_t index = 0; index + 1 < std::min(items.size(), maxSearched); index += 2) {
        if (items[index]->text == key) {
            return *items[index + 1];
        }
    }
    return nothing;
}

PickleData::PickleData(const std::filesystem::path& path) : path_(path) {
    for (ByteStream stream(path); stream.appendTo(bytes_);) {
        if (bytes_.size() > maxPickleBytes) {
            failOn(path, "is larger than " + formatBytes(maxPickleBytes) +
                             ". Record fewer allocations, with max_entries.");
        }
    }
    rest_ = bytes_;
    while (runOpcode()) {
        if (nodes_.size() + stack_.size() + marks_.size() + memo_.size() > maxPickleItems) {
            failOn(path, "holds too many values. Record fewer allocations, with max_entries.");
        }
    }
    top();
}

std::string_view PickleData::take(std::uint64_t size) {
    if (size > rest_.size()) {
        failOn(path_, "is cut short");
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
}

std::uint64_t PickleData::takeNumber(std::size_t size) {
    const std::string_view digits = take(size);
    std::uint64_t number = 0;
    for (std::size_t index = digits.size(); index > 0; --index) {
        number = number << 8U | static_cast<unsigned char>(digits[index - 1]);
    }
    return number;
}

PickleData::Node& PickleData::push() {
    return *stack_.emplace_back(&nodes_.emplace_back());
}

PickleData::Node& PickleData::top() {
    if (stack_.empty()) {
        failOn(path_, "is a damaged pickle");
    }
    return *stack_.back();
}

void PickleData::collect(std::size_t count, bool intoNew) {
    if (count > stack_.size()) {
        failOn(path_, "is a damaged pickle");
    }
    const std::vector<const Node*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    Node& container = intoNew ? push() : top();
    container.items.insert(container.items.end(), items.begin(), items.end());
}

std::size_t PickleData::countSinceMark() {
    if (marks_.empty()) {
        failOn(path_, "is a damaged pickle");
    }
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
}

void PickleData::recall(std::uint64_t key) {
    if (!memo_.contains(key)) {
        failOn(path_, "is a damaged pickle");
    }
    stack_.push_back(memo_[key]);
}

// The opcodes are those of Python's pickletools, for protocols 2 to 5.
bool PickleData::runOpcode() {
    switch (const auto opcode = static_cast<unsigned char>(take(1).front())) {
    case '.': return false;
    case 0x80: take(1); break; // The protocol.
    case 0x95: take(8); break; // A frame's length.
    case '(': marks_.push_back(stack_.size()); break;
    case '}':
    case ']':
    case ')':
    case 'N':
    case 0x89: push(); break;
    case 0x88: push().number = 1; break;
    case 'G': push().text = take(8).substr(0, 0); break; // No float is needed.
    case 'K': push().number = static_cast<std::int64_t>(takeNumber(1)); break;
    case 'M': push().number = static_cast<std::int64_t>(takeNumber(2)); break;
    case 'J': push().number = static_cast<std::int32_t>(takeNumber(4)); break;
    case 0x8a: push().number = static_cast<std::int64_t>(takeNumber(takeNumber(1))); break;
    case 0x8c:
    case 'C': push().text = take(takeNumber(1)); break;
    case 'X':
    case 'B': push().text = take(takeNumber(4)); break;
    case 'a': collect(1, false); break;
    case 's': collect(2, false); break;
    case 'e':
    case 'u': collect(countSinceMark(), false); break;
    case 't': collect(countSinceMark(), true); break;
    case 0x85:
    case 0x86:
    case 0x87: collect(opcode - 0x84U, true); break;
    case 0x94: memo_.emplace(memo_.size(), &top()); break;
    case 'q': memo_[takeNumber(1)] = &top(); break;
    case 'r': memo_[takeNumber(4)] = &top(); break;
    case 'h': recall(takeNumber(1)); break;
    case 'j': recall(takeNumber(4)); break;
    default:
        failOn(
            path_,
            "is a pickle that holds more than plain data. Loading that could run code, so it is never done.");
    }
    return true;
}

} // namespace stepscope
