#include "core/run/change_text.h"
#include "core/base/error.h"
#include "core/base/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace stepscope {
namespace {

template <typename Number>
std::optional<Number> wholeTextAs(const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

} // namespace

bool ChangeText::isOn() const {
    const std::string word = lowercase(value);
    const bool on = word == "true" || word == "on" || word == "1";
    if (!on && word != "false" && word != "off" && word != "0") {
        throw UsageError(key + " takes true or false, not '" + value + "'.");
    }
    return on;
}

std::int64_t ChangeText::count(std::int64_t least) const {
    constexpr std::int64_t most = 1'000'000'000;
    const std::int64_t number = wholeTextAs<std::int64_t>(value).value_or(-1);
    if (number < least || number > most) {
        throw UsageError(key + " takes a whole number from " + std::to_string(least) + ", not '" + value +
                         "'.");
    }
    return number;
}

double ChangeText::share() const {
    constexpr double most = 1000;
    const double number = wholeTextAs<double>(value).value_or(-1);
    if (std::isnan(number) || number < 0 || number > most) {
        throw UsageError(key + " takes the share of its time that remains, such as 0 or 0.5, not '" + value +
                         "'.");
    }
    return number;
}

void ChangeText::requireOneOf(const std::vector<std::string>& choices) const {
    if (std::ranges::count(choices, value) == 0) {
        throw UsageError(key + " takes one of " + joined(choices, ", ") + ", not '" + value + "'.");
    }
}

std::vector<ChangeText> parseChanges(const std::vector<std::string>& texts) {
    std::vector<ChangeText> changes;
    for (const std::string& text : texts) {
        const std::size_t equals = text.rfind('=');
        if (equals == 0 || equals == std::string::npos) {
            throw UsageError("Write a change as KEY=VALUE, as in loader_workers=4, not '" + text + "'.");
        }
        ChangeText change{text.substr(0, equals), text.substr(equals + 1)};
        if (std::ranges::count(changes, change.key, &ChangeText::key) > 0) {
            throw UsageError(change.key + " is given twice.");
        }
        changes.push_back(std::move(change));
    }
    return changes;
}

std::vector<std::string> textsOf(const std::vector<Change>& changes) {
    std::vector<std::string> texts;
    for (const auto& [key, value] : changes) {
        const auto* count = std::get_if<std::int64_t>(&value);
        const auto* on = std::get_if<bool>(&value);
        const std::string word = on == nullptr ? toText(value) : (*on ? "true" : "false");
        texts.push_back(std::string(keyOf(key)) + "=" + (count != nullptr ? std::to_string(*count) : word));
    }
    return texts;
}

} // namespace stepscope
