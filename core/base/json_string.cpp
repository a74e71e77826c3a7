#include "core/base/json_string.h"

namespace stepscope {

std::string jsonString(std::string_view text) {
    constexpr std::string_view hexDigits = "0123456789abcdef";
    std::string json = "\"";
    for (const char character : text) {
        const auto byte = static_cast<unsigned char>(character);
        if (character == '"' || character == '\\') {
            json += {'\\', character};
        } else if (byte < 0x20) {
            json += {'\\', 'u', '0', '0', hexDigits[byte >> 4], hexDigits[byte & 0xF]};
        } else {
            json += character;
        }
    }
    return json + '"';
}

} // namespace stepscope
