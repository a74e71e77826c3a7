#pragma once

#include "core/collector/spool_format.h"

#include <array>
#include <mutex>
#include <string>
#include <sys/stat.h>

namespace stepscope::collector {

/// Encoded entries on their way to the file.
class Entries {
public:
    template <typename... Numbers>
    Entries& add(spool::Tag tag, Numbers... numbers) {
        std::array<char, 1 + sizeof...(Numbers) * maxNumberLength>
            entry; // Left uninitialised: this is the hot path.
        char* end = entry.data();
        *end++ = static_cast<char>(tag);
        ((end = encode(end, static_cast<std::int64_t>(numbers))), ...);
        bytes_.append(entry.data(), static_cast<std::size_t>(end - entry.data()));
        return *this;
    }

    /// The last field of the entry before.
    Entries& withText(std::string_view text);

    [[nodiscard]] std::string_view bytes() const { return bytes_; }
    void clear() { bytes_.clear(); }

private:
    static constexpr std::size_t maxNumberLength = 10;

    static char* encode(char* place, std::int64_t number) {
        auto zigzag = static_cast<std::uint64_t>(number) << 1U ^ static_cast<std::uint64_t>(number >> 63U);
        for (; zigzag >= 0x80; zigzag >>= 7U) {
            *place++ = static_cast<char>(zigzag | 0x80U);
        }
        *place++ = static_cast<char>(zigzag);
        return place;
    }

    std::string bytes_;
};

/// This process's spool, written from any thread. After a failed write it takes no more. The script may close
/// its descriptor and use the number for a file of its own.
class SpoolFile {
public:
    explicit SpoolFile(const std::string& folder);
    ~SpoolFile();
    SpoolFile(const SpoolFile&) = delete;
    SpoolFile& operator=(const SpoolFile&) = delete;

    void append(const Entries& entries) { append(entries.bytes()); }
    void note(std::string_view text) { append(Entries().add(spool::Tag::Note).withText(text)); }
    [[nodiscard]] bool failed() const;
    [[nodiscard]] std::int64_t size() const;

private:
    void append(std::string_view bytes);
    bool open(int flags);
    [[nodiscard]] bool isOpen() const;

    mutable std::mutex mutex_;
    std::string path_;
    struct stat file_ {};
    int descriptor_ = -1;
    bool failed_ = false;
    std::int64_t size_ = 0;
};

} // namespace stepscope::collector
