#pragma once

#include <string>
#include <vector>

namespace stepscope {

/// A short name for each of the full ones, no two alike. Where the short names are, the first template
/// arguments that tell them apart follow: "implicit_convolve_sgemm <128, 5>".
std::vector<std::string> distinctKernelNames(const std::vector<std::string>& names);

} // namespace stepscope
