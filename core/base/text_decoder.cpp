#include "core/base/text_decoder.h"

#include "core/base/text.h"

namespace stepscope {

void TextDecoder::append(std::string_view piece, std::string& text) {
    if (encoding_ == Encoding::Unknown) {
        piece = withoutByteOrderMark(piece);
    }
    if (encoding_ == Encoding::Utf8) {
        text += piece;
    } else {
        appendUtf16(piece, text);
    }
}

std::string_view TextDecoder::withoutByteOrderMark(std::string_view piece) {
    encoding_ = Encoding::Utf8;
    if (piece.starts_with("\xEF\xBB\xBF")) {
        return piece.substr(3);
    }
    if (piece.starts_with("\xFF\xFE") || piece.starts_with("\xFE\xFF")) {
        encoding_ = piece[0] == '\xFF' ? Encoding::Utf16Little : Encoding::Utf16Big;
        return piece.substr(2);
    }
    // Without a mark, ASCII text in UTF-16 shows by its zero bytes.
    if (piece.size() >= 4 && (piece[0] == 0) != (piece[1] == 0) && (piece[2] == 0) == (piece[0] == 0) &&
        (piece[3] == 0) == (piece[1] == 0)) {
        encoding_ = piece[1] == 0 ? Encoding::Utf16Little : Encoding::Utf16Big;
    }
    return piece;
}

void TextDecoder::appendUtf16(std::string_view piece, std::string& text) {
    undecoded_ += piece;
    const std::size_t high = encoding_ == Encoding::Utf16Big ? 0 : 1;
    const auto unitAt = [&](std::size_t at) {
        return static_cast<char32_t>(static_cast<unsigned char>(undecoded_[at + high]) * 256 +
                                     static_cast<unsigned char>(undecoded_[at + 1 - high]));
    };
    std::size_t at = 0;
    for (; at + 2 <= undecoded_.size(); at += 2) {
        char32_t codePoint = unitAt(at);
        if (isHighSurrogate(codePoint)) {
            if (at + 4 > undecoded_.size()) {
                break;
            }
            at += 2;
            codePoint = fromSurrogates(codePoint, unitAt(at));
        }
        appendUtf8(text, codePoint);
    }
    undecoded_.erase(0, at);
}

} // namespace stepscope
