#pragma once

#include "core/library/import.h"
#include "core/library/library.h"

namespace stepscope {

/// Opens a run file, a name in the library, or anything that `import` reads. A run being recorded opens
/// with its steps so far. Throws Error. `bar` is as for importPath.
Run openRun(const Library& library, const std::string& reference, const ImportProgress& progress = {},
            std::string_view bar = {});

/// The same, with the bulk intervals.
Capture openCapture(const Library& library, const std::string& reference,
                    const ImportProgress& progress = {});

/// Saves a run as a new file, under the name that it gets. `name` and `output` are as for
/// Library::destination.
Destination saveRun(const Library& library, Capture& capture, const std::string& name = {},
                    const std::filesystem::path& output = {});

/// Adds an nvidia-smi log to a saved run, and returns the run's path.
std::filesystem::path attachToRun(const Library& library, const std::string& reference,
                                  const std::filesystem::path& log);

/// Imports a file or folder and saves it.
Destination importRun(const Library& library, const std::filesystem::path& source,
                      const std::string& name = {}, const std::filesystem::path& output = {},
                      const ImportProgress& progress = {});

} // namespace stepscope
