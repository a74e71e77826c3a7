#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Readers for the small text files under /proc and /sys.
namespace stepscope {

/// Empty where the file cannot be read.
std::string readSystemFile(const std::string& path);

/// The pieces between any of the separators. None is empty.
std::vector<std::string_view> fieldsOf(std::string_view text, std::string_view separators);

std::optional<std::int64_t> leadingInteger(std::string_view text);

/// From a table with lines such as "MemTotal: 12 kB" or "oom_kill 3": what follows the key.
std::string_view tableText(std::string_view table, std::string_view key);
std::optional<std::int64_t> tableInteger(std::string_view table, std::string_view key);

} // namespace stepscope
