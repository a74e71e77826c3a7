#pragma once

#include "core/launch/child_command.h"

#include <filesystem>
#include <optional>
#include <string>

// What lies beside the running program: PREFIX/bin and PREFIX/lib/stepscope, in a build folder or installed.
namespace stepscope {

/// PREFIX/lib/stepscope.
std::filesystem::path supportFolder();

/// The interpreter whose PyTorch the worker was built against, or without a worker the one that pip installed
/// us for. It may not exist.
std::filesystem::path runtimePython();

/// The same, but throws Error, with the remedy, where it does not exist.
std::filesystem::path requireRuntimePython();

/// The command that creates the PyTorch environment if it is missing. Empty in a build folder.
std::optional<ChildCommand> runtimeInstaller();

/// The folder that holds the `stepscope` Python package, for PYTHONPATH. Throws Error where it is missing.
std::filesystem::path pythonPackageFolder();

/// Another of our programs, such as "stepscope-worker", if it was built.
std::optional<std::filesystem::path> siblingProgram(const std::string& name);

/// A value for PYTHONPATH: `folder`, then what the variable holds now.
std::string pythonPathWith(const std::filesystem::path& folder);

} // namespace stepscope
