#pragma once

#include "core/jobs/job.h"

namespace stepscope {

/// Runs the user's command with the recorder on its PYTHONPATH. Throws Error only before the command starts.
/// `archive` is as for Supervisor::finish.
JobResult recordScript(const RecordRequest& request, const Destination& destination,
                       const std::filesystem::path& archive = {});

/// The script's or module's name, else the program's.
std::string defaultRecordName(const std::vector<std::string>& command);

} // namespace stepscope
