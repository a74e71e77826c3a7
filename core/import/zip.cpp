#include "core/import/zip.h"

#include "core/base/byte_stream.h"
#include "core/base/error.h"
#include "core/base/units.h"

#include <fmt/format.h>
#include <minizip/unzip.h>

#include <array>
#include <cmath>
#include <fstream>
#include <map>
#include <set>

namespace stepscope {
namespace {

struct ZipMember {
    std::filesystem::path name;
    double storedBytes = 0;
    double bytes = 0; ///< As the archive declares. No more than that is ever unpacked.
};

class ZipExtractor {
public:
    ZipExtractor(std::filesystem::path archive, std::filesystem::path folder, ExpansionLimit& limit)
        : archive_(std::move(archive)), folder_(std::move(folder)), limit_(limit),
          zip_(unzOpen64(archive_.c_str()), unzClose) {
        if (!zip_) {
            failAsDamaged();
        }
    }

    void extract() {
        checkDeclaredSizes();
        forEachMember([&](const ZipMember& member) {
            if (const std::filesystem::path name = safeName(member.name); !name.empty()) {
                extractCurrent(member, folder_ / name);
                measureIfGzip(member, folder_ / name);
            }
        });
    }

private:
    [[noreturn]] void failAsDamaged() const { failOn(archive_, "is a damaged or incomplete zip file"); }

    template <typename Visit>
    void forEachMember(const Visit& visit) const {
        int entries = 0;
        for (int status = unzGoToFirstFile(zip_.get()); status != UNZ_END_OF_LIST_OF_FILE;
             status = unzGoToNextFile(zip_.get())) {
            std::array<char, 1024> name{};
            unz_file_info64 info{};
            if (status != UNZ_OK || unzGetCurrentFileInfo64(zip_.get(), &info, name.data(), name.size() - 1,
                                                            nullptr, 0, nullptr, 0) != UNZ_OK) {
                failAsDamaged();
            }
            if (++entries > maxZipEntries) {
                failOn(archive_, "holds more than " + formatCount(maxZipEntries, "file"));
            }
            visit(ZipMember{name.data(), static_cast<double>(info.compressed_size),
                            static_cast<double>(info.uncompressed_size)});
        }
    }

    /// Before anything is written.
    void checkDeclaredSizes() const {
        ZipMember all;
        forEachMember([&](const ZipMember& member) {
            all.storedBytes += member.storedBytes;
            all.bytes += member.bytes;
        });
        const auto size = static_cast<double>(std::filesystem::file_size(archive_));
        if (all.bytes > ExpansionLimit::allowance + ExpansionLimit::maxRatio * size) {
            ExpansionLimit::refuse(archive_);
        }
        // Members that overlap would each be credited with the same bytes.
        if (all.storedBytes > size) {
            failAsDamaged();
        }
        std::filesystem::create_directories(folder_);
        const auto room = static_cast<double>(std::filesystem::space(folder_).available);
        if (all.bytes > 0.9 * room) {
            failOn(archive_, fmt::format("unpacks to {}, and the folder for temporary files has {} free. Set "
                                         "TMPDIR to one with more room.",
                                         formatBytes(all.bytes), formatBytes(room)));
        }
    }

    /// Keeps the last folder and the name, so that journals stay beside their traces. Empty for what is no
    /// file.
    std::filesystem::path safeName(const std::filesystem::path& stored) {
        const auto isPlain = [](const std::filesystem::path& part) {
            return !part.empty() && !part.string().starts_with('.');
        };
        if (!isPlain(stored.filename())) {
            return {};
        }
        const auto [folder, isNew] = folders_.try_emplace(stored.parent_path());
        if (isNew) {
            const std::filesystem::path last = stored.parent_path().filename();
            folder->second = isPlain(last) ? last.string() : "";
            // Or node1/logs/trace.json would replace node0/logs/trace.json.
            while (!folderNames_.insert(folder->second).second) {
                folder->second += fmt::format("-{}", folders_.size());
            }
        }
        return folder->second / stored.filename();
    }

    void extractCurrent(const ZipMember& member, const std::filesystem::path& target) {
        std::error_code ignored; // Writing reports the same fault.
        std::filesystem::create_directories(target.parent_path(), ignored);
        std::ofstream file(target, std::ios::binary);
        const double storedShare = member.storedBytes / std::max(member.bytes, 1.0);
        int count = unzOpenCurrentFile(zip_.get()) == UNZ_OK ? 1 : -1;
        while (count > 0) {
            count = unzReadCurrentFile(zip_.get(), buffer_.data(), static_cast<unsigned>(buffer_.size()));
            const std::string_view piece(buffer_.data(), static_cast<std::size_t>(std::max(count, 0)));
            limit_.add(archive_, std::llround(storedShare * static_cast<double>(piece.size())), piece);
            file << piece;
        }
        if (count < 0 || unzCloseCurrentFile(zip_.get()) != UNZ_OK) {
            failOn(archive_, "is damaged or encrypted: " + target.filename().string() + " does not unpack");
        }
        if (!file.flush()) {
            failOn(archive_,
                   "cannot be unpacked into " + target.parent_path().string() + ": " + lastSystemError());
        }
    }

    /// Alone, each of a thousand gzip members would get an allowance of its own, and the zip's compression
    /// of them would not count.
    void measureIfGzip(const ZipMember& member, const std::filesystem::path& file) {
        if (!looksLikeGzip(readFileStart(file, 2))) {
            return;
        }
        const double storedShare = member.storedBytes / std::max(member.bytes, 1.0);
        ByteStream stream(file);
        std::string piece;
        try {
            for (std::int64_t read = 0; stream.appendTo(piece); read = stream.storedBytesRead()) {
                const auto stored = static_cast<double>(stream.storedBytesRead() - read);
                limit_.add(archive_, std::llround(storedShare * stored), piece);
                piece.clear();
            }
        } catch (const Error&) {
            // The stream's own limit would name a file that the user never sees.
            ExpansionLimit::refuse(archive_);
        }
    }

    std::filesystem::path archive_;
    std::filesystem::path folder_;
    ExpansionLimit& limit_;
    std::unique_ptr<void, int (*)(unzFile)> zip_;
    std::string buffer_ = std::string(std::size_t{256} << 10U, '\0');
    std::map<std::filesystem::path, std::string> folders_;
    std::set<std::string> folderNames_;
};

} // namespace

bool looksLikeZip(std::string_view start) {
    return start.starts_with("PK\x03\x04");
}

void extractZips(const std::vector<std::filesystem::path>& archives, const std::filesystem::path& folder) {
    ExpansionLimit limit;
    for (std::size_t index = 0; index < archives.size(); ++index) {
        ZipExtractor(archives[index], folder / std::to_string(index), limit).extract();
    }
}

} // namespace stepscope
