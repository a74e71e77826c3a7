#include "core/base/text.h"

#include <utf8.h>

namespace stepscope {

std::string validUtf8(std::string_view text) {
    return utf8::is_valid(text) ? std::string(text) : utf8::replace_invalid(text);
}

std::string printable(std::string_view text) {
    std::string result = validUtf8(text);
    for (std::size_t index = 0; index < result.size(); ++index) {
        const auto byte = static_cast<unsigned char>(result[index]);
        if ((byte < 0x20 && byte != '\n') || byte == 0x7F) {
            result[index] = ' ';
        } else if (byte == 0xC2 && static_cast<unsigned char>(result[index + 1]) < 0xA0) {
            result.replace(index, 2, " ");
        }
    }
    return result;
}

} // namespace stepscope
