#pragma once

#include <string>
#include <string_view>

namespace stepscope {

/// In quotes, and escaped.
std::string jsonString(std::string_view text);

} // namespace stepscope
