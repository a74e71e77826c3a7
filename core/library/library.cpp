#include "core/library/library.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/ingest/recording.h"
#include "core/run/steps.h"
#include "core/store/run_file.h"

#include <algorithm>
#include <future>
#include <set>
#include <thread>

namespace stepscope {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> runFilesIn(const fs::path& folder) {
    std::vector<fs::path> files = filesIn(folder, 0);
    std::erase_if(
        files, [](const fs::path& file) { return file.extension() != runFileExtension && !isRunFile(file); });
    return files;
}

/// Empty for a file that does not open.
std::string storedName(const fs::path& file) {
    try {
        return readRunHeader(file).info.name;
    } catch (const Error&) {
        return "";
    }
}

/// Any name gives a visible file inside the library. The run keeps its name as it is.
std::string fileStemFor(const std::string& name) {
    std::string stem = shortened(printable(name), 50);
    std::ranges::replace_if(
        stem, [](char letter) { return letter == '/' || letter == '\\' || letter == '\n'; }, '_');
    if (stem.starts_with('.') || stem.starts_with('-')) {
        stem[0] = '_';
    }
    return stem;
}

LibraryEntry entryFor(const fs::path& file) {
    try {
        RunHeader header = readRunHeader(file);
        if (header.info.status == RunStatus::Running) {
            const Run run = resumeRecording(file).run;
            const Device* device = run.mainDevice();
            header = {run.info, stepCountOf(run), meanStepSeconds(run),
                      device != nullptr ? device->name : run.deviceType(), header.labels};
        }
        return {file, header.info, header.stepCount, header.meanStepSeconds, header.device, header.labels};
    } catch (const Error& error) {
        return {.path = file, .info = {.name = validUtf8(file.stem().string())}, .problem = error.what()};
    }
}

} // namespace

Library Library::standard() {
    const auto variable = [](const char* name) {
        const char* value = std::getenv(name);
        return fs::path(value != nullptr ? value : "");
    };
    if (const fs::path chosen = variable("STEPSCOPE_LIBRARY"); !chosen.empty()) {
        return Library(fs::absolute(chosen));
    }
    const fs::path data = variable("XDG_DATA_HOME");
    return Library(
        fs::absolute((data.is_absolute() ? data : variable("HOME") / ".local/share") / "stepscope/runs"));
}

std::vector<LibraryEntry> Library::list() const {
    removeAbandonedWrites(folder_);
    const std::vector<fs::path> files = runFilesIn(folder_);
    std::vector<LibraryEntry> entries(files.size());
    const auto readEveryOther = [&](std::size_t first) {
        for (std::size_t index = first; index < files.size(); index += 2) {
            entries[index] = entryFor(files[index]);
        }
    };
    auto odd = std::async(std::launch::async | std::launch::deferred, readEveryOther, 1);
    readEveryOther(0);
    odd.get();
    std::ranges::stable_sort(entries, std::greater<>(),
                             [](const LibraryEntry& entry) { return entry.info.startedUnix; });
    return entries;
}

std::optional<fs::path> Library::find(const std::string& name) const {
    const fs::path usual = folder_ / (fileStemFor(name) + std::string(runFileExtension));
    if (name.empty() || storedName(usual) == name) {
        return name.empty() ? std::nullopt : std::optional(usual);
    }
    const std::vector<fs::path> files = runFilesIn(folder_);
    auto found = std::ranges::find(files, name, storedName);
    if (found == files.end()) {
        found = std::ranges::find_if(
            files, [&](const fs::path& file) { return file.stem() == name || file.filename() == name; });
    }
    return found != files.end() ? std::optional(*found) : std::nullopt;
}

std::string Library::unusedName(const std::string& base) const {
    std::set<std::string> taken;
    for (const fs::path& file : runFilesIn(folder_)) {
        taken.insert({storedName(file), file.stem().string()});
    }
    std::string name = base;
    for (int number = 2; taken.contains(name); ++number) {
        name = base + "-" + std::to_string(number);
    }
    return name;
}

Destination Library::destination(const std::string& name, const fs::path& output,
                                 const std::string& defaultName) const {
    const std::string wanted(trimmed(validUtf8(name)));
    if (!output.empty()) {
        if (isTaken(output)) {
            failOn(output, fs::is_directory(output) ? "is a folder; -o takes a file's name"
                                                    : "exists already. Remove it, or choose another name.");
        }
        return {wanted.empty() ? validUtf8(output.stem().string()) : wanted, output};
    }
    if (const auto existing = find(wanted); existing && storedName(*existing) == wanted) {
        throw Error("The library has a run named \"" + wanted + "\" already: " + existing->string() +
                    ". Choose another --name.");
    }
    const std::string chosen = wanted.empty() ? unusedName(defaultName) : wanted;
    fs::path path = folder_ / (fileStemFor(chosen) + std::string(runFileExtension));
    for (int number = 2; isTaken(path) || isBeingRecorded(path); ++number) {
        path = folder_ / (fileStemFor(chosen) + "-" + std::to_string(number) + std::string(runFileExtension));
    }
    return {chosen, path};
}

Destination Library::withDestination(const std::string& name, const fs::path& output,
                                     const std::string& defaultName,
                                     const std::function<void(const Destination&)>& makeRun) const {
    constexpr int maxAttempts = 100;
    for (int attempt = 1;; ++attempt) {
        Destination place = destination(name, output, defaultName);
        try {
            makeRun(place);
            return place;
        } catch (const PlaceTaken&) {
            if (!name.empty() || !output.empty() || attempt == maxAttempts) {
                throw;
            }
        }
        // Until the other has written its file, its name looks free.
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

} // namespace stepscope
