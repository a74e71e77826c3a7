#pragma once

#include "core/report/run_set.h"

namespace stepscope {

/// A summary to post in public: the first run is the baseline. Paths are cut to their last part and
/// secrets are masked.
std::string markdownSummary(const RunSet& set);

/// Text with secrets masked, and each absolute path cut to its last part.
std::string withoutPrivateParts(std::string_view text);

} // namespace stepscope
