#pragma once

#include "core/report/document.h"

namespace stepscope {

/// One page of under 1 MB that fetches nothing. Its body is a single element with styles and a script of its
/// own, so that a notebook can show it as it is.
std::string htmlReport(const RunSet& set, const FixJudge& judge = {});

} // namespace stepscope
