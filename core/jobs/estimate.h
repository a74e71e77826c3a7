#pragma once

#include "core/analysis/speed/expected_speed.h"

namespace stepscope {

/// For `stepscope estimate`. An empty device means this machine's, measured. Throws Error.
ExpectedSpeed estimateSpeed(const FinetuneSpec& spec, const std::string& device, bool givesTotal = true);

} // namespace stepscope
