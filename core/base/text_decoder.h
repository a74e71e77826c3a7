#pragma once

#include <string>
#include <string_view>

namespace stepscope {

/// Turns the pieces of a UTF-8 or UTF-16 file into UTF-8 without a byte-order mark.
class TextDecoder {
public:
    void append(std::string_view piece, std::string& text);

private:
    enum class Encoding { Unknown, Utf8, Utf16Little, Utf16Big };

    std::string_view withoutByteOrderMark(std::string_view piece);
    void appendUtf16(std::string_view piece, std::string& text);

    Encoding encoding_ = Encoding::Unknown;
    std::string undecoded_;
};

} // namespace stepscope
