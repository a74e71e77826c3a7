#include "core/library/library.h"

#include "core/base/error.h"
#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/ingest/recording.h"
#include "core/run/steps.h"
#include "core/store/run_file.h"

#include <algorithm>
#include <fstream>
#include <future>
#include <set>
#include <unistd.h>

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

std::string storedFormOf(const std::string& name) {
    return maskSecrets(std::string(trimmed(validUtf8(name))));
}

std::string numbered(const std::string& base, int number) {
    return number == 1 ? base : base + "-" + std::to_string(number);
}

std::set<std::string> namesIn(const fs::path& folder) {
    std::set<std::string> names;
    for (const fs::path& file : runFilesIn(folder)) {
        names.insert({storedName(file), file.stem().string()});
    }
    return names;
}

/// Every process picks the same file for a name, so that whoever makes the file has the name. Nothing where
/// another has made it, or is about to.
std::optional<fs::path> freeFileFor(const fs::path& folder, const std::string& base, int number) {
    for (int other = 1;; ++other) {
        const fs::path file =
            folder / (numbered(numbered(fileStemFor(base), number), other) + std::string(runFileExtension));
        if (!isTaken(file)) {
            return isBeingRecorded(file) ? std::nullopt : std::optional(file);
        }
        if (storedName(file) == numbered(base, number)) {
            return std::nullopt;
        }
    }
}

/// Moves `number` on to the one that it uses.
Destination firstFreePlace(const fs::path& folder, const std::string& base, int& number) {
    for (const std::set<std::string> names = namesIn(folder);; ++number) {
        const std::string name = numbered(base, number);
        if (const auto file = names.contains(name) ? std::nullopt : freeFileFor(folder, base, number)) {
            return {name, *file};
        }
    }
}

/// Rounded up to the kernel's tick. Under load, the program's own code starts much later.
fs::file_time_type processStart() {
    constexpr std::size_t startTimeField = 19;
    std::string status;
    std::getline(std::ifstream("/proc/self/stat"), status, '\0');
    const auto fields = splitAt(std::string_view(status).substr(status.rfind(')') + 1), ' ');
    timespec uptime{};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    const Nanos now = uptime.tv_sec * second + uptime.tv_nsec;
    const Nanos started =
        fields.size() > startTimeField + 1
            ? (std::stoll(std::string(fields[startTimeField + 1])) + 1) * (second / sysconf(_SC_CLK_TCK))
            : now;
    return fs::file_time_type::clock::now() - std::chrono::nanoseconds(now - started);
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
    rescueShelteredRecordings(folder_, [&](Capture& capture) {
        withDestination({}, {}, std::string(capture.run.info.name), [&](const Destination& place) {
            capture.run.info.name = place.name;
            writeRunFile(place.path, capture);
        });
    });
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
    int number = 1;
    return firstFreePlace(folder_, base, number).name;
}

Destination Library::destination(const std::string& name, const fs::path& output,
                                 const std::string& defaultName) const {
    const std::string wanted = storedFormOf(name);
    if (!output.empty()) {
        if (isTaken(output)) {
            failOn(output, fs::is_directory(output) ? "is a folder; -o takes a file's name"
                                                    : "exists already. Remove it, or choose another name.");
        }
        std::error_code missing;
        const bool isInside = fs::weakly_canonical(fs::absolute(output).parent_path() / "", missing) / "" ==
                              fs::weakly_canonical(folder_ / "", missing) / "";
        return {wanted.empty() ? validUtf8(output.stem().string()) : wanted, output,
                isInside ? fs::path() : folder_};
    }
    if (int number = 1; wanted.empty()) {
        return firstFreePlace(folder_, defaultName, number);
    }
    const auto existing = find(wanted);
    const bool isUsed = existing && storedName(*existing) == wanted;
    if (const auto file = isUsed ? std::nullopt : freeFileFor(folder_, wanted, 1)) {
        return {wanted, *file};
    }
    throw PlaceTaken("The library has a run named \"" + wanted + "\" already" +
                     (isUsed ? ": " + existing->string() : "") + ". Choose another --name.");
}

/// Whether a job that started about when we did has the name or one of its numbers, and was still at work
/// when we started. Otherwise the name was taken beforehand.
bool Library::isClaimedAtOnce(const std::string& name) const {
    constexpr std::chrono::seconds moment{10};
    const auto started = processStart();
    const std::set<std::string> names = namesIn(folder_);
    for (int number = 1; names.contains(numbered(name, number)); ++number) {
        const fs::path file = find(numbered(name, number)).value_or("");
        std::error_code vanished;
        const auto written = fs::last_write_time(file, vanished);
        if (written <= started - moment) {
            return false;
        }
        if (isBeingRecorded(file) || fs::last_write_time(file, vanished) > started) {
            return true;
        }
    }
    // A name whose file is still to come is being claimed now.
    return !names.contains(name);
}

Destination Library::withDestination(const std::string& name, const fs::path& output,
                                     const std::string& defaultName,
                                     const std::function<void(const Destination&)>& makeRun) const {
    const std::string wanted = storedFormOf(name);
    if (!wanted.empty() || !output.empty()) {
        try {
            Destination place = destination(name, output, defaultName);
            makeRun(place);
            return place;
        } catch (const PlaceTaken&) {
            if (!output.empty() || !isClaimedAtOnce(wanted)) {
                throw;
            }
        }
    }
    for (int number = 1;; ++number) {
        Destination place = firstFreePlace(folder_, wanted.empty() ? defaultName : wanted, number);
        try {
            makeRun(place);
            return place;
        } catch (const PlaceTaken&) {
            continue;
        }
    }
}

} // namespace stepscope
