#include "core/import/logs/wire_format.h"

#include <bit>

namespace stepscope::logs {

std::optional<std::uint64_t> WireFields::varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
        const auto byte = static_cast<unsigned char>(rest_.front());
        rest_.remove_prefix(1);
        value |= std::uint64_t{byte & 0x7FU} << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    return std::nullopt;
}

std::optional<WireField> WireFields::next() {
    enum Type { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };
    const auto key = varint();
    if (!key) {
        return std::nullopt;
    }
    WireField field{.number = *key >> 3U};
    std::optional<std::uint64_t> size;
    switch (*key & 7U) {
    case Varint: {
        const auto value = varint();
        field.integer = value.value_or(0);
        return value ? std::optional(field) : std::nullopt;
    }
    case Fixed64: size = 8; break;
    case Delimited: size = varint(); break;
    case Fixed32: size = 4; break;
    default: break;
    }
    if (!size || *size > rest_.size()) {
        return std::nullopt;
    }
    field.bytes = rest_.substr(0, *size);
    rest_.remove_prefix(*size);
    return field;
}

std::optional<double> floatingPoint(std::string_view bytes) {
    if (bytes.size() == sizeof(float)) {
        return std::bit_cast<float>(static_cast<std::uint32_t>(littleEndian(bytes)));
    }
    return bytes.size() == sizeof(double) ? std::optional(std::bit_cast<double>(littleEndian(bytes)))
                                          : std::nullopt;
}

} // namespace stepscope::logs
