#pragma once

#include "core/report/tables.h"

namespace stepscope {

/// A summary to post in public: the first run is the baseline. Paths are cut to their last part and
/// secrets are masked.
std::string markdownSummary(const Analyses& runs);

/// Text with secrets masked, and each absolute path cut to its last part.
std::string withoutPrivateParts(std::string_view text);

} // namespace stepscope
