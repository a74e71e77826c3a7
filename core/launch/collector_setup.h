#pragma once

#include "core/journal/journal_writer.h"
#include "core/launch/child_command.h"

namespace stepscope {

/// For the --kernels modes `cupti` and `cupti-all`, has the CUDA driver load our collector into the command's
/// processes. Where it cannot, the journal says why and the profiler's window stands in.
ChildCommand withCollector(ChildCommand command, std::string_view kernelsMode, JournalWriter& journal);

} // namespace stepscope
