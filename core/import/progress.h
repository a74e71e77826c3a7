#pragma once

#include <functional>

namespace stepscope {

/// Receives the share done, from 0 to 1. It may throw to cancel.
using ImportProgress = std::function<void(double)>;

} // namespace stepscope
