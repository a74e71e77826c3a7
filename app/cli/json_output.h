#pragma once

#include "core/analysis/comparison.h"
#include "core/library/library.h"

#include <nlohmann/json.hpp>

// The keys are a promise to users' programs; docs/command-line.md lists them.
namespace stepscope::cli {

using Json = nlohmann::ordered_json;

Json toJson(const Analysis& analysis);
Json toJson(const Comparison& comparison);
Json toJson(const LibraryEntry& entry);

void printJson(const Json& json);

} // namespace stepscope::cli
