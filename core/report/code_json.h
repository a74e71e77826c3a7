#pragma once

#include "core/report/json.h"

namespace stepscope {

/// Adds `modules`, `lines`, `operators` and `attribution`.
void addCodeJson(Json& json, const Analysis& analysis);

/// Each place's own line, followed by the library's beneath it.
Json placesJson(const std::vector<CodePlace>& places);

Json codeChangesJson(const std::vector<CodeChange>& changes);

} // namespace stepscope
