#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

/// " Did you mean X?" for the candidate that `word` is most likely a slip for; empty where none is near.
std::string didYouMean(std::string_view word, const std::vector<std::string>& candidates);

} // namespace stepscope
