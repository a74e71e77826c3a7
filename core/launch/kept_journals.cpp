#include "core/launch/kept_journals.h"

#include "core/base/error.h"
#include "core/ingest/journal_owner.h"

#include <minizip/zip.h>

#include <array>
#include <cstdlib>

namespace stepscope {
namespace {

bool addToZip(zipFile zip, const std::string& name, std::istream& file) {
    bool written = file && zipOpenNewFileInZip64(zip, name.c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr,
                                                 Z_DEFLATED, Z_DEFAULT_COMPRESSION, 1) == ZIP_OK;
    std::array<char, 65536> buffer{};
    while (written && file.read(buffer.data(), buffer.size()).gcount() > 0) {
        written = zipWriteInFileInZip(zip, buffer.data(), file.gcount()) == ZIP_OK;
    }
    return written && zipCloseFileInZip(zip) == ZIP_OK;
}

} // namespace

std::filesystem::path askedArchiveFor(const std::filesystem::path& runFile) {
    const char* folder = std::getenv(keptJournalsVariable);
    return folder == nullptr || *folder == '\0' ? "" : folder / runFile.filename().replace_extension(".zip");
}

KeptJournals::KeptJournals(const std::filesystem::path& journalFolder, std::filesystem::path archive)
    : archive_(std::move(archive)) {
    if (archive_.empty()) {
        return;
    }
    for (const std::filesystem::path& file : filesIn(journalFolder, 0)) {
        if (file.filename() != ownerFileName) {
            files_[file.filename()].open(file, std::ios::binary);
        }
    }
}

void KeptJournals::save() {
    if (archive_.empty()) {
        return;
    }
    zipFile zip = zipOpen64(archive_.c_str(), APPEND_STATUS_CREATE);
    bool written = zip != nullptr;
    for (auto& [name, file] : files_) {
        written = written && addToZip(zip, name, file);
    }
    if (zipClose(zip, nullptr) != ZIP_OK || !written) {
        failOn(archive_, "cannot take the journals: " + lastSystemError());
    }
}

} // namespace stepscope
