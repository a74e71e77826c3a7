#pragma once

#include "core/jobs/tune/tuner.h"
#include "core/report/document.h"
#include "core/report/json.h"

namespace stepscope {

Document tuneDocument(const TuneRequest& request, const TuneResult& result);
Json tuneJson(const TuneRequest& request, const TuneResult& result);

/// The command that records a script with changes, with its secrets masked.
std::string applyCommandLine(const RecordRequest& script, const std::vector<std::string>& changes);

} // namespace stepscope
