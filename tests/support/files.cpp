#include "tests/support/files.h"

#include <fstream>
#include <sstream>

namespace stepscope::test {

std::filesystem::path sourceFolder() {
    return qEnvironmentVariable("STEPSCOPE_SOURCE_DIR", ".").toStdString();
}

std::filesystem::path buildFolder() {
    return std::filesystem::absolute(qEnvironmentVariable("STEPSCOPE_BUILD_DIR", "build").toStdString());
}

std::filesystem::path recordingsFolder() {
    const std::string chosen = qEnvironmentVariable("STEPSCOPE_RECORDINGS").toStdString();
    return chosen.empty() ? sourceFolder() / "../shared/recordings" : std::filesystem::path(chosen);
}

std::string readFile(const std::filesystem::path& path) {
    std::ostringstream content;
    content << std::ifstream(path, std::ios::binary).rdbuf();
    return content.str();
}

std::filesystem::path ScratchFolder::write(const std::string& name, std::string_view content) const {
    std::filesystem::path file = path() / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
}

} // namespace stepscope::test
