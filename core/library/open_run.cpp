#include "core/library/open_run.h"

#include "core/base/error.h"
#include "core/import/gpu_log.h"
#include "core/store/run_file.h"

namespace stepscope {
namespace {

/// A run's name wins over a folder that happens to share it, as a script's output folder often does.
std::filesystem::path resolve(const Library& library, const std::string& reference) {
    std::error_code missing;
    if (std::filesystem::is_regular_file(reference, missing) && isRunFile(reference)) {
        return reference;
    }
    if (const auto named = library.find(reference)) {
        return *named;
    }
    if (!std::filesystem::exists(reference, missing)) {
        failOn(reference, "no such file or folder, and no run of that name in " + library.folder().string() +
                              ". stepscope list shows the runs there.");
    }
    return reference;
}

} // namespace

Run openRun(const Library& library, const std::string& reference, const ImportProgress& progress,
            std::string_view bar) {
    const std::filesystem::path path = resolve(library, reference);
    if (isRunFile(path) && readRunHeader(path).info.status != RunStatus::Running) {
        return readRun(path);
    }
    return importPath(path, progress, bar).run;
}

Capture openCapture(const Library& library, const std::string& reference, const ImportProgress& progress) {
    return importPath(resolve(library, reference), progress);
}

Destination saveRun(const Library& library, Capture& capture, const std::string& name,
                    const std::filesystem::path& output) {
    RunInfo& info = capture.run.info;
    if (info.status == RunStatus::Running) {
        throw Error(info.name + " is still being recorded. Import it when it has ended.");
    }
    // Journals hold work that cannot be had again, so a name that is taken gets a number and no error.
    const bool renames = info.kind != RunKind::Import && !name.empty() && output.empty();
    return library.withDestination(renames ? "" : name, output, renames ? name : std::string(info.name),
                                   [&](const Destination& place) {
                                       info.name = place.name;
                                       writeRunFile(place.path, capture);
                                   });
}

Destination importRun(const Library& library, const std::filesystem::path& source, const std::string& name,
                      const std::filesystem::path& output, const ImportProgress& progress) {
    Capture capture = importPath(source, progress);
    return saveRun(library, capture, name, output);
}

std::filesystem::path attachToRun(const Library& library, const std::string& reference,
                                  const std::filesystem::path& log) {
    std::filesystem::path path = resolve(library, reference);
    if (!isRunFile(path)) {
        failOn(path, "is not a run file. Import it first, then attach the log to the run.");
    }
    Capture capture = importPath(path);
    if (capture.run.info.status == RunStatus::Running) {
        failOn(path, "is still being recorded");
    }
    attachGpuLog(capture.run, log);
    writeRunFile(path, capture, IfExists::Replace, readRunHeader(path).labels);
    return path;
}

} // namespace stepscope
