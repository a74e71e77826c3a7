#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

namespace stepscope {

/// The value of a setting or a fact.
using Value = std::variant<bool, std::int64_t, double, std::string>;

/// For people: "on", "66,955,010", "41.5", "bf16".
std::string toText(const Value& value);

std::optional<double> toNumber(const Value& value);

} // namespace stepscope
