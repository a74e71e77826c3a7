#pragma once

#include "core/base/expansion_limit.h"
#include "core/base/files.h"
#include "core/base/text_decoder.h"

#include <functional>
#include <memory>

struct inflate_state;

namespace stepscope {

bool looksLikeGzip(std::string_view start);

/// A file's content as UTF-8, a piece at a time: gunzipped, converted from UTF-16 and without a byte-order
/// mark. Throws Error.
class ByteStream {
public:
    /// `progress` receives the share of the file that has been read.
    explicit ByteStream(std::filesystem::path path, std::function<void(double)> progress = {});
    ~ByteStream();
    ByteStream(const ByteStream&) = delete;
    ByteStream& operator=(const ByteStream&) = delete;

    /// False at the end, where nothing is appended.
    bool appendTo(std::string& buffer);
    /// Whether the gzip stream was cut or corrupt. All before that point has been delivered.
    [[nodiscard]] bool endedEarly() const { return endedEarly_; }
    /// How much of the file itself has gone into what was delivered.
    [[nodiscard]] std::int64_t storedBytesRead() const;

private:
    std::string_view readInput();
    std::string_view inflatePiece();

    std::filesystem::path path_;
    std::function<void(double)> progress_;
    FileDescriptor file_;
    std::int64_t fileSize_ = 0;
    std::int64_t bytesIn_ = 0;
    std::string input_;
    std::string output_;
    std::unique_ptr<inflate_state> inflater_;
    bool finished_ = false;
    bool endedEarly_ = false;
    ExpansionLimit limit_;
    TextDecoder decoder_;
};

/// The first `limit` bytes or so of what a ByteStream delivers.
std::string readTextStart(const std::filesystem::path& path, std::size_t limit);

/// Calls `visit(line, isWhole)` for each line, without its ending, which may be LF, CRLF or CR. Only the last
/// can lack one. Throws Error for a line longer than `longest`.
void forEachLine(const std::filesystem::path& path, std::size_t longest,
                 const std::function<void(std::string_view line, bool isWhole)>& visit);

} // namespace stepscope
