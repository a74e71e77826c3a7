#pragma once

#include "core/run/task_graph.h"
#include "core/run/timeline.h"

#include <span>

// The run file's blobs. Decoders take any bytes, and return nothing for those that are not theirs.
namespace stepscope {

inline constexpr std::size_t intervalsPerBlock = 4096;

std::string encodeIntervals(std::span<const Interval> intervals);
std::optional<std::vector<Interval>> decodeIntervals(std::string_view blob);

std::string encodeTasks(const std::vector<StepTask>& tasks);
std::optional<std::vector<StepTask>> decodeTasks(std::string_view blob);

std::string encodeNames(const std::vector<std::string>& names);
std::optional<std::vector<std::string>> decodeNames(std::string_view blob);

std::string encodeBins(const std::vector<std::uint8_t>& bins);
std::optional<std::vector<std::uint8_t>> decodeBins(std::string_view blob);

} // namespace stepscope
