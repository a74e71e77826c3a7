#pragma once

#include "core/analysis/comparison.h"

#include <nlohmann/json.hpp>

// The keys are a promise to users' programs; docs/command-line.md lists them.
namespace stepscope {

using Json = nlohmann::ordered_json;

Json toJson(const Analysis& analysis);
Json toJson(const Comparison& comparison);

template <typename Type>
Json orNull(const std::optional<Type>& value) {
    return value ? Json(*value) : Json();
}

Json textOrNull(const std::string& text);
Json rangeJson(const std::optional<Range>& range);

void printJson(const Json& json);

} // namespace stepscope
