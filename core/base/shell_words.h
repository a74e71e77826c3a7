#pragma once

#include <string>
#include <vector>

namespace stepscope {

/// One line that a POSIX shell reads back as exactly these arguments.
std::string shellJoin(const std::vector<std::string>& arguments);

} // namespace stepscope
