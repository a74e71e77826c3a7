#pragma once

#include "core/base/files.h"
#include "core/run/run.h"
#include "core/store/labels.h"

// Each function throws Error, naming the file. Reading never changes a file. docs/formats.md has the format.
namespace stepscope {

inline constexpr std::string_view runFileExtension = ".stepscope";
inline constexpr int runFileApplicationId = 0x53745363; // "StSc"
inline constexpr int runFileVersion = 2;

/// What a listing shows, which is quick to read.
struct RunHeader {
    RunInfo info;
    std::int64_t stepCount = 0;
    std::optional<double> meanStepSeconds;
    std::string device;
    Labels labels;
};

/// By content. False for a file that cannot be read.
bool isRunFile(const std::filesystem::path& path);

void writeRunFile(const std::filesystem::path& path, const Capture& capture,
                  IfExists ifExists = IfExists::Refuse, const Labels& labels = {});

RunHeader readRunHeader(const std::filesystem::path& path);
Run readRun(const std::filesystem::path& path);
Timeline readTimeline(const std::filesystem::path& path);
/// Both, from one file even if another takes its place meanwhile.
Capture readCapture(const std::filesystem::path& path);

} // namespace stepscope
