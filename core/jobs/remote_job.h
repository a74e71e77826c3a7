#pragma once

#include "core/jobs/job.h"

namespace stepscope {

/// Records on `request.host`, which is HOST or HOST:FOLDER. If the connection drops, the training goes on,
/// and the run is saved as far as it got. Throws Error where nothing began.
JobResult recordOnHost(const RecordRequest& request, const Destination& destination);

/// Brings the rest of such a run home, waiting for its end. Throws Error.
JobResult fetchFromHost(const std::filesystem::path& runFile);

} // namespace stepscope
