#pragma once

#include "core/run/run.h"

#include <filesystem>

// What a training script leaves behind without a profiler. The readers are in logs/, and throw Error.
namespace stepscope {

bool looksLikeTrainerState(std::string_view start);
Capture readTrainerState(const std::filesystem::path& path);

/// Empty where the text has no progress bar, train_runtime or timed lines with a step and a loss. `bar` names
/// the training bar by its number or label. Without it the evidence decides, and the error for a tie lists
/// the candidates.
std::optional<Capture> readConsoleLog(const std::filesystem::path& path, std::string_view bar);

bool looksLikeEventFile(std::string_view start);
/// TensorBoard's files of one run, which has one for each restart.
Capture readEventFiles(const std::vector<std::filesystem::path>& files);

bool looksLikeWandbFile(std::string_view start);
Capture readWandbFiles(const std::vector<std::filesystem::path>& files);

} // namespace stepscope
