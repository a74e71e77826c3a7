#pragma once

#include <string>
#include <vector>

namespace stepscope {

/// Labels for names that are shown together, in the same order. Long names drop the words that they share, so
/// "resnet50_v100_workers0" beside "resnet50_v100_workers4" is "workers0". Short names stay whole, and equal
/// ones are numbered.
std::vector<std::string> distinctNames(const std::vector<std::string>& names);

} // namespace stepscope
