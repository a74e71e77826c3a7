#include "core/run/value.h"

#include "core/base/units.h"

namespace stepscope {

std::string toText(const Value& value) {
    if (const auto* flag = std::get_if<bool>(&value)) {
        return *flag ? "on" : "off";
    }
    if (const auto* count = std::get_if<std::int64_t>(&value)) {
        return formatCount(*count);
    }
    if (const auto* number = std::get_if<double>(&value)) {
        std::string text = formatNumber(*number);
        if (text.find('.') != std::string::npos && text.find('e') == std::string::npos) {
            text.erase(text.find_last_not_of('0') + 1);
            text.erase(text.find_last_not_of('.') + 1);
        }
        return text;
    }
    return std::get<std::string>(value);
}

std::optional<double> toNumber(const Value& value) {
    if (const auto* count = std::get_if<std::int64_t>(&value)) {
        return static_cast<double>(*count);
    }
    if (const auto* number = std::get_if<double>(&value)) {
        return *number;
    }
    return std::nullopt;
}

} // namespace stepscope
