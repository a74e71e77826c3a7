#pragma once

#include "core/base/json_scanner.h"

#include <algorithm>

namespace stepscope::logs {

constexpr bool isDigit(char letter) {
    return letter >= '0' && letter <= '9';
}
constexpr bool isLetter(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

/// Reads a line from left to right. What is not found is not consumed.
class TextCursor {
public:
    explicit TextCursor(std::string_view text) : rest_(text) {}

    [[nodiscard]] std::string_view rest() const { return rest_; }

    bool take(std::string_view text) {
        const bool found = rest_.starts_with(text);
        rest_.remove_prefix(found ? text.size() : 0);
        return found;
    }
    template <typename Test>
    std::string_view takeWhile(const Test& test) {
        const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, test));
        rest_.remove_prefix(taken.size());
        return taken;
    }
    void skip(std::string_view letters = " ") {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(letters), rest_.size()));
    }
    std::string_view word() { return takeWhile(isLetter); }

    /// Not negative, and small enough to count with.
    std::optional<double> number() {
        const auto digitAt = [&](std::size_t at) { return at < rest_.size() && isDigit(rest_[at]); };
        const auto markAt = [&](std::size_t at, std::string_view mark) {
            return rest_.substr(at).starts_with(mark) && digitAt(at + mark.size()) ? mark.size() : 0;
        };
        std::size_t end = 0;
        while (digitAt(end)) {
            ++end;
            end += digitAt(end) ? 0 : markAt(end, ".") + markAt(end, "e+") + markAt(end, "e-");
        }
        const auto value = end > 0 ? parseNumber(rest_.substr(0, end)) : std::nullopt;
        if (!value || *value > 1e13) {
            return std::nullopt;
        }
        rest_.remove_prefix(end);
        return value;
    }

    /// Seconds from "17", "02:33", "1:02:33" or "1 day, 3:46:40".
    std::optional<double> seconds() {
        auto total = number();
        double days = 0;
        if (total && (take(" day, ") || take(" days, "))) {
            days = *total;
            total = number();
        }
        for (int part = 0; part < 2 && total && take(":"); ++part) {
            const auto next = number();
            total = next ? std::optional(*total * 60 + *next) : std::nullopt;
        }
        return total ? std::optional(days * 86'400 + *total) : std::nullopt;
    }

private:
    std::string_view rest_;
};

} // namespace stepscope::logs
