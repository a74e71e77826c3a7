#pragma once

#include <map>
#include <string_view>

namespace stepscope {

/// The text files under resources/, by their path below it, and secret_patterns.txt.
const std::map<std::string_view, std::string_view>& resources();

std::string_view productVersion();

} // namespace stepscope
