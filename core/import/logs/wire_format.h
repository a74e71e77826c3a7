#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// As much of Protocol Buffers' encoding as is needed to pick a few fields out of a message.
namespace stepscope::logs {

/// A fuzzer would never get past a checksum.
#ifdef STEPSCOPE_LIBFUZZER
inline constexpr bool checksumsCount = false;
#else
inline constexpr bool checksumsCount = true;
#endif

/// Of up to eight bytes.
constexpr std::uint64_t littleEndian(std::string_view bytes) {
    std::uint64_t value = 0;
    for (std::size_t index = bytes.size(); index-- > 0;) {
        value = value << 8U | static_cast<unsigned char>(bytes[index]);
    }
    return value;
}

struct WireField {
    std::uint64_t number = 0;
    std::uint64_t integer = 0; ///< Of a variable-length integer.
    std::string_view bytes;    ///< Of every other type.

    [[nodiscard]] std::int64_t signedInteger() const {
        return static_cast<std::int64_t>(integer >> 1U) ^ -static_cast<std::int64_t>(integer & 1U);
    }
};

/// The fields of a message, up to any damage.
class WireFields {
public:
    explicit WireFields(std::string_view message) : rest_(message) {}

    std::optional<WireField> next();

private:
    std::optional<std::uint64_t> varint();

    std::string_view rest_;
};

/// A float or a double, by its size. Empty for other sizes.
std::optional<double> floatingPoint(std::string_view bytes);

} // namespace stepscope::logs
