#pragma once

#include "core/jobs/job.h"

namespace stepscope {

/// Prepares the model and data, trains in another process and saves the run. A request that fails before its
/// first step, other than for memory, leaves no run and throws Error. A process runs one at a time.
JobResult runFinetune(const FinetuneSpec& spec, const Destination& destination,
                      const ProgressListener& listener = {});

/// What to tell the user before starting: choices that will be very slow here, or will have no effect.
std::vector<std::string> finetuneWarnings(const FinetuneSpec& spec);

/// As runFinetune stores it, so that it works from any folder.
FinetuneSpec withAbsolutePaths(FinetuneSpec spec);

/// Such as "distilbert-base-uncased-bf16".
std::string defaultFinetuneName(const FinetuneSpec& spec);

/// The command that runs this specification, quoted for a shell.
std::string finetuneCommandLine(const FinetuneSpec& spec);

/// The specification that a built-in run was started with; empty for any other run.
std::optional<FinetuneSpec> specOfRun(const Run& run);

} // namespace stepscope
