#pragma once

#include "core/analysis/comparison.h"

#include <filesystem>

namespace stepscope::cli {

/// After a run: its verdict, speed and main findings, and where it was saved. Goes to standard error.
void printRunSummary(Run run, const std::filesystem::path& savedAt);

std::string describeRun(const Analysis& analysis);
std::string describeComparison(const Analysis& baseline, const Analysis& run, const Comparison& comparison);

} // namespace stepscope::cli
