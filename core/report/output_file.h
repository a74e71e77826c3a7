#pragma once

#include "core/base/files.h"

#include <functional>
#include <iosfwd>
#include <vector>

namespace stepscope {

/// Writes a file whole or not at all, and never over a run file; "-" is standard output. Throws Error, which
/// names the file.
void writeOutputFile(const std::filesystem::path& path, IfExists ifExists,
                     const std::function<void(std::ostream&)>& write);

/// Throws Error where the output is one of the inputs.
void refuseToOverwrite(const std::vector<std::string>& inputs, const std::filesystem::path& output);

} // namespace stepscope
