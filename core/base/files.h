#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

enum class IfExists { Refuse, Replace };

/// Whether writing there would lose something. An empty file, as mktemp leaves one, holds nothing to lose.
bool isTaken(const std::filesystem::path& path);

/// The file appears whole or not at all, and its folder is made if need be. Throws Error.
void writeWholeFile(const std::filesystem::path& path, std::string_view content, IfExists ifExists);

/// Removes what a killed writeWholeFile left in the folder over a day ago.
void removeAbandonedWrites(const std::filesystem::path& folder);

/// At most `limit` bytes from the start of a regular file. Throws Error.
std::string readFileStart(const std::filesystem::path& path, std::size_t limit);

/// The regular files in a folder and up to `depth` levels below it, sorted, without hidden ones.
std::vector<std::filesystem::path> filesIn(const std::filesystem::path& folder, int depth);

/// Removed, with all in it, at the end of its life.
class TemporaryFolder {
public:
    TemporaryFolder();
    ~TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

/// Throws Error: "PATH: CAUSE".
[[noreturn]] void failOn(const std::filesystem::path& path, const std::string& cause);

/// The text for errno.
std::string lastSystemError();

class FileDescriptor {
public:
    explicit FileDescriptor(int number = -1) : number_(number) {}
    ~FileDescriptor();
    FileDescriptor(FileDescriptor&& other) noexcept;
    FileDescriptor& operator=(FileDescriptor&& other) noexcept;
    FileDescriptor(const FileDescriptor&) = delete;
    FileDescriptor& operator=(const FileDescriptor&) = delete;

    [[nodiscard]] int number() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

private:
    int number_;
};

/// Opens a regular file. Throws Error.
FileDescriptor openForReading(const std::filesystem::path& path);

} // namespace stepscope
