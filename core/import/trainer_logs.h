#pragma once

#include "core/run/run.h"

#include <filesystem>

// What Hugging Face's Trainer leaves behind. These time no single step, so a run made of them has no Steps,
// only facts whose keys start with "reported_". Readers throw Error.
namespace stepscope {

bool looksLikeTrainerState(std::string_view start);
Capture readTrainerState(const std::filesystem::path& path);

/// Empty where the text has neither a tqdm bar nor train_runtime.
std::optional<Capture> readConsoleLog(const std::filesystem::path& path);

using TrainerFigures = std::map<std::string, double, std::less<>>;

/// From figures under Trainer's own names: global_step, max_steps, train_runtime and so on.
Run runOfTrainerFigures(const TrainerFigures& figures);

} // namespace stepscope
