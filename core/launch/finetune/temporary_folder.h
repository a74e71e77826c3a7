#pragma once

#include "core/run/error.h"

#include <cstdlib>
#include <filesystem>

namespace stepscope {

/// A private temporary folder that goes with this object.
class TemporaryFolder {
public:
    TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "stepscope-XXXXXX") {
        if (mkdtemp(path_.data()) == nullptr) {
            throw Error("Cannot make the temporary folder " + path_ + ".");
        }
    }
    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    [[nodiscard]] std::filesystem::path path() const { return path_; }

private:
    std::string path_;
};

} // namespace stepscope
