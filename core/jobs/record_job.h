#pragma once

#include "core/library/library.h"

namespace stepscope {

struct RecordRequest {
    std::vector<std::string> command;
    std::optional<std::int64_t> stepLimit;
    std::string kernels = "window";
};

struct RecordResult {
    int exitStatus = 0;     ///< The command's own.
    std::optional<Run> run; ///< Empty where the command could not start or the run could not be saved.
    std::string problem;    ///< That, or why no step was seen.
};

/// Runs the user's command with the recorder on its PYTHONPATH. Throws Error only before the command starts.
RecordResult recordScript(const RecordRequest& request, const Destination& destination);

/// The script's or module's name, else the program's.
std::string defaultRecordName(const std::vector<std::string>& command);

} // namespace stepscope
