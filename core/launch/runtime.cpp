#include "core/launch/runtime.h"

#include "core/base/error.h"
#include "core/sampler/system_files.h"

#include <cstdlib>
#include <unistd.h>

namespace stepscope {
namespace {

/// The nearest folder above the running program that holds lib/stepscope.
std::filesystem::path installationPrefix() {
    std::error_code error;
    const std::filesystem::path programs =
        std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
    for (const auto& prefix : {programs.parent_path(), programs.parent_path().parent_path()}) {
        if (std::filesystem::is_directory(prefix / "lib/stepscope", error)) {
            return prefix;
        }
    }
    return programs.parent_path();
}

std::string variableOrEmpty(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

} // namespace

std::filesystem::path supportFolder() {
    return installationPrefix() / "lib/stepscope";
}

std::filesystem::path runtimePython() {
    const std::string chosen = readSystemFile(supportFolder() / "interpreter");
    if (!chosen.empty()) {
        return chosen.substr(0, chosen.find('\n'));
    }
    // Set by the command that pip installs.
    if (const std::string own = variableOrEmpty("STEPSCOPE_OWN_PYTHON");
        !own.empty() && !siblingProgram("stepscope-worker")) {
        return own;
    }
    const std::string cache = variableOrEmpty("XDG_CACHE_HOME");
    return std::filesystem::path(cache.empty() ? variableOrEmpty("HOME") + "/.cache" : cache) /
           "stepscope/runtime/bin/python";
}

std::filesystem::path requireRuntimePython() {
    std::filesystem::path python = runtimePython();
    if (access(python.c_str(), X_OK) != 0) {
        throw Error("The PyTorch environment is missing: there is no " + python.string() + ". " +
                    (runtimeInstaller() ? "The first fine-tune installs it."
                                        : "`./run setup` in a checkout installs it."));
    }
    return python;
}

std::optional<ChildCommand> runtimeInstaller() {
    const std::filesystem::path script = supportFolder() / "environment.sh";
    if (access(script.c_str(), X_OK) != 0) {
        return std::nullopt;
    }
    return ChildCommand{.label = "Installing PyTorch", .arguments = {script, "runtime"}};
}

std::filesystem::path pythonPackageFolder() {
    std::error_code error;
    std::filesystem::path folder = std::filesystem::canonical(supportFolder() / "python", error);
    if (error || !std::filesystem::exists(folder / "stepscope/__init__.py", error)) {
        throw Error("Stepscope's Python package is missing from " + (supportFolder() / "python").string() +
                    ". When you copy the program, copy the lib folder beside its bin folder too.");
    }
    return folder;
}

std::optional<std::filesystem::path> siblingProgram(const std::string& name) {
    const std::filesystem::path program = installationPrefix() / "bin" / name;
    return access(program.c_str(), X_OK) == 0 ? std::optional(program) : std::nullopt;
}

std::string pythonPathWith(const std::filesystem::path& folder) {
    const std::string present = variableOrEmpty("PYTHONPATH");
    return present.empty() ? folder.string() : folder.string() + ":" + present;
}

} // namespace stepscope
