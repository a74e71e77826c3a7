#pragma once

#include "core/run/run.h"
#include "core/store/labels.h"

#include <filesystem>
#include <functional>

namespace stepscope {

struct LibraryEntry {
    std::filesystem::path path;
    RunInfo info;
    std::int64_t stepCount = 0;
    std::optional<double> meanStepSeconds;
    std::string device;
    Labels labels;
    std::string problem; ///< Why the file does not open; then only path and info.name are set.
};

/// Where a new run goes.
struct Destination {
    std::string name;
    std::filesystem::path path;
    std::filesystem::path shelter; ///< The library's folder, for the journals of a run that goes elsewhere.
};

/// A folder of run files.
class Library {
public:
    explicit Library(std::filesystem::path folder) : folder_(std::move(folder)) {}
    /// $STEPSCOPE_LIBRARY, else stepscope/runs in the user's data folder.
    static Library standard();

    [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
    /// Newest first. Finishes runs whose recorder has died.
    [[nodiscard]] std::vector<LibraryEntry> list() const;
    [[nodiscard]] std::optional<std::filesystem::path> find(const std::string& name) const;
    /// `base`, with a number added if the library has it already.
    [[nodiscard]] std::string unusedName(const std::string& base) const;

    /// Resolves --name and -o, either of which may be empty. Throws Error where the place is taken.
    [[nodiscard]] Destination destination(const std::string& name, const std::filesystem::path& output,
                                          const std::string& defaultName) const;
    /// Calls `makeRun` with that destination, and with the next each time that it throws PlaceTaken. Returns
    /// the one that it used. Jobs that start at once under one name get numbers, and no error.
    Destination withDestination(const std::string& name, const std::filesystem::path& output,
                                const std::string& defaultName,
                                const std::function<void(const Destination&)>& makeRun) const;

private:
    [[nodiscard]] bool isClaimedAtOnce(const std::string& name) const;

    std::filesystem::path folder_;
};

} // namespace stepscope
