#include "core/import/zip.h"

#include "core/base/byte_stream.h"

#include <fmt/format.h>
#include <minizip/unzip.h>

#include <array>
#include <fstream>

namespace stepscope {
namespace {

/// Keeps the last folder and the name, so that journals stay beside their traces. Empty for what is no file.
std::filesystem::path safeName(const std::filesystem::path& stored) {
    const auto isPlain = [](const std::filesystem::path& part) {
        return !part.empty() && !part.string().starts_with('.');
    };
    const std::filesystem::path folder = stored.parent_path().filename();
    if (!isPlain(stored.filename())) {
        return {};
    }
    return isPlain(folder) ? folder / stored.filename() : stored.filename();
}

void extractCurrent(unzFile zip, const std::filesystem::path& archive, const std::filesystem::path& target,
                    std::int64_t& bytesLeft) {
    std::error_code ignored; // Writing reports the same fault.
    std::filesystem::create_directories(target.parent_path(), ignored);
    std::ofstream file(target, std::ios::binary);
    std::array<char, 65536> buffer{};
    int count = unzOpenCurrentFile(zip) == UNZ_OK ? 1 : -1;
    while (count > 0) {
        count = unzReadCurrentFile(zip, buffer.data(), buffer.size());
        bytesLeft -= count;
        if (bytesLeft < 0) {
            failOn(archive, fmt::format("expands more than {} times, which no real recording does",
                                        maxCompressionRatio));
        }
        file.write(buffer.data(), std::max(count, 0));
    }
    if (count < 0 || unzCloseCurrentFile(zip) != UNZ_OK) {
        failOn(archive, "is damaged or encrypted: " + target.filename().string() + " does not unpack");
    }
    if (!file.flush()) {
        failOn(archive,
               "cannot be unpacked into " + target.parent_path().string() + ": " + lastSystemError());
    }
}

} // namespace

bool looksLikeZip(std::string_view start) {
    return start.starts_with("PK\x03\x04");
}

void extractZip(const std::filesystem::path& archive, const std::filesystem::path& folder) {
    const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen64(archive.c_str()), unzClose);
    if (!zip) {
        failOn(archive, "is a damaged or incomplete zip file");
    }
    const auto size = static_cast<std::int64_t>(std::filesystem::file_size(archive));
    std::int64_t bytesLeft = std::max(uncheckedOutputBytes, size * maxCompressionRatio);
    int entries = 0;
    for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
         status = unzGoToNextFile(zip.get())) {
        std::array<char, 1024> name{};
        if (status != UNZ_OK || unzGetCurrentFileInfo64(zip.get(), nullptr, name.data(), name.size() - 1,
                                                        nullptr, 0, nullptr, 0) != UNZ_OK) {
            failOn(archive, "is a damaged or incomplete zip file");
        }
        if (++entries > maxZipEntries) {
            failOn(archive, fmt::format("holds more than {} files", maxZipEntries));
        }
        if (const std::filesystem::path target = safeName(name.data()); !target.empty()) {
            extractCurrent(zip.get(), archive, folder / target, bytesLeft);
        }
    }
}

} // namespace stepscope
