#pragma once

#include <QTemporaryDir>

#include <filesystem>
#include <string>
#include <string_view>

namespace stepscope::test {

std::filesystem::path sourceFolder();
std::filesystem::path buildFolder();

/// The public recordings lie outside the project: $STEPSCOPE_RECORDINGS, else ../shared/recordings.
std::filesystem::path recordingsFolder();

std::string readFile(const std::filesystem::path& path);

class ScratchFolder {
public:
    [[nodiscard]] std::filesystem::path path() const { return folder_.path().toStdString(); }
    std::filesystem::path write(const std::string& name, std::string_view content) const;

private:
    QTemporaryDir folder_;
};

} // namespace stepscope::test

#define SKIP_WITHOUT_RECORDINGS()                                                                            \
    if (!std::filesystem::exists(stepscope::test::recordingsFolder()))                                       \
    QSKIP("The public recordings are absent; set STEPSCOPE_RECORDINGS to their folder.")
