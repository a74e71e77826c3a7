#include "core/base/byte_stream.h"

#include "core/base/units.h"

#include <isa-l/igzip_lib.h>
#include <unistd.h>

namespace stepscope {
namespace {

constexpr std::size_t pieceSize = std::size_t{256} << 10U;
constexpr std::string_view gzipMagic = "\x1f\x8b";

} // namespace

bool looksLikeGzip(std::string_view start) {
    return start.starts_with(gzipMagic);
}

ByteStream::ByteStream(std::filesystem::path path, std::function<void(double)> progress)
    : path_(std::move(path)), progress_(std::move(progress)), file_(openForReading(path_)),
      fileSize_(::lseek(file_.number(), 0, SEEK_END)),
      input_(std::min(pieceSize, static_cast<std::size_t>(fileSize_) + 4096), '\0') {
    if (looksLikeGzip(readFileStart(path_, gzipMagic.size()))) {
        output_.resize(pieceSize);
        inflater_ = std::make_unique<inflate_state>();
        isal_inflate_init(inflater_.get());
        inflater_->crc_flag = ISAL_GZIP;
    }
}

ByteStream::~ByteStream() = default;

std::int64_t ByteStream::storedBytesRead() const {
    return bytesIn_ - (inflater_ ? inflater_->avail_in : 0);
}

std::string_view ByteStream::readInput() {
    const ssize_t count = ::pread(file_.number(), input_.data(), input_.size(), bytesIn_);
    if (count < 0) {
        failOn(path_, "cannot be read: " + lastSystemError());
    }
    bytesIn_ += count;
    if (progress_ && count > 0) {
        progress_(static_cast<double>(bytesIn_) / static_cast<double>(std::max(fileSize_, bytesIn_)));
    }
    return {input_.data(), static_cast<std::size_t>(count)};
}

std::string_view ByteStream::inflatePiece() {
    const std::int64_t readBefore = storedBytesRead();
    inflate_state& state = *inflater_;
    state.next_out = reinterpret_cast<std::uint8_t*>(output_.data());
    state.avail_out = static_cast<std::uint32_t>(output_.size());
    while (state.avail_out > 0 && !finished_) {
        if (state.avail_in == 0) {
            state.avail_in = static_cast<std::uint32_t>(readInput().size());
            state.next_in = reinterpret_cast<std::uint8_t*>(input_.data());
        }
        const bool inputEnded = state.avail_in == 0;
        if (state.block_state == ISAL_BLOCK_FINISH) {
            // Several gzip members in a row are one file; anything else after a member is padding.
            finished_ = inputEnded || *state.next_in != static_cast<std::uint8_t>(gzipMagic[0]);
            isal_inflate_reset(&state);
            state.crc_flag = ISAL_GZIP;
            continue;
        }
        const bool failed = isal_inflate(&state) != ISAL_DECOMP_OK;
        endedEarly_ = failed || (inputEnded && state.avail_out > 0 && state.block_state != ISAL_BLOCK_FINISH);
        finished_ = endedEarly_;
    }
    const std::size_t produced = output_.size() - std::min<std::size_t>(state.avail_out, output_.size());
    limit_.add(path_, storedBytesRead() - readBefore, {output_.data(), produced});
    return {output_.data(), produced};
}

bool ByteStream::appendTo(std::string& buffer) {
    const std::string_view piece = inflater_ ? inflatePiece() : readInput();
    if (piece.empty()) {
        return false;
    }
    decoder_.append(piece, buffer);
    return true;
}

std::string readTextStart(const std::filesystem::path& path, std::size_t limit) {
    ByteStream stream(path);
    std::string text;
    while (text.size() < limit && stream.appendTo(text)) {
    }
    return text;
}

void forEachLine(const std::filesystem::path& path, std::size_t longest,
                 const std::function<void(std::string_view line, bool isWhole)>& visit) {
    ByteStream stream(path);
    std::string buffer;
    bool afterReturn = false;
    for (std::size_t scanned = 0; stream.appendTo(buffer); scanned = buffer.size()) {
        std::size_t start = 0;
        for (std::size_t at = scanned; at < buffer.size(); ++at) {
            const char letter = buffer[at];
            if (letter == '\r' || letter == '\n') {
                if (!(letter == '\n' && afterReturn && at == start)) {
                    visit(std::string_view(buffer).substr(start, at - start), true);
                }
                afterReturn = letter == '\r';
                start = at + 1;
            }
        }
        buffer.erase(0, start);
        if (buffer.size() > longest) {
            failOn(path, "has a line longer than " + formatBytes(static_cast<double>(longest)));
        }
    }
    if (!buffer.empty()) {
        visit(buffer, false);
    }
}

} // namespace stepscope
