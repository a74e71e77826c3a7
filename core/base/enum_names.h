#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace stepscope {

/// An enum's stable key (for files and JSON) and its label (for people).
struct EnumName {
    std::string_view key;
    std::string_view label;
};

/// Specialised beside each enum: one entry a value, in order.
template <typename Enum>
inline constexpr std::array<EnumName, 0> enumNames{};

template <typename Enum>
constexpr std::string_view keyOf(Enum value) {
    return enumNames<Enum>[static_cast<std::size_t>(value)].key;
}

template <typename Enum>
constexpr std::string_view labelOf(Enum value) {
    return enumNames<Enum>[static_cast<std::size_t>(value)].label;
}

template <typename Enum>
constexpr auto allOf() {
    std::array<Enum, enumNames<Enum>.size()> values{};
    for (std::size_t index = 0; index < values.size(); ++index) {
        values[index] = static_cast<Enum>(index);
    }
    return values;
}

template <typename Enum>
constexpr std::optional<Enum> fromKey(std::string_view key) {
    for (const Enum value : allOf<Enum>()) {
        if (keyOf(value) == key) {
            return value;
        }
    }
    return std::nullopt;
}

/// One number for each value of an enum.
template <typename Enum, typename Number>
struct EnumArray {
    std::array<Number, enumNames<Enum>.size()> values{};

    Number& operator[](Enum key) { return values[static_cast<std::size_t>(key)]; }
    const Number& operator[](Enum key) const { return values[static_cast<std::size_t>(key)]; }
    bool operator==(const EnumArray&) const = default;

    [[nodiscard]] Number sum() const {
        Number total{};
        for (const Number value : values) {
            total += value;
        }
        return total;
    }
};

} // namespace stepscope
