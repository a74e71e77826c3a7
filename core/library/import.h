#pragma once

#include "core/import/progress.h"
#include "core/run/run.h"

#include <filesystem>

namespace stepscope {

/// Reads one run from a file or a folder in any format of docs/command-line.md, recognised by content. Throws
/// Error. `bar` chooses among the progress bars of a console log, and other formats ignore it.
Capture importPath(const std::filesystem::path& path, const ImportProgress& progress = {},
                   std::string_view bar = {});

/// Reads files as a folder that holds just them would be read.
Capture importFiles(const std::vector<std::filesystem::path>& files);

} // namespace stepscope
