#pragma once

#include "core/base/time.h"

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope {

inline constexpr int maxDepth = 64;

/// Walks JSON without copying it. JSON libraries refuse what real exports hold (NaN, invalid UTF-8, control
/// characters, raw quotes, a cut end) and round 19-digit times, so traces and trainer states are read with
/// this. After a fault, failed() is true and the position is where it was found.
class JsonScanner {
public:
    /// Lenient takes a quote for the end of a string only where the JSON around it goes on sensibly.
    enum class Quotes { Strict, Lenient };

    explicit JsonScanner(std::string_view text, Quotes quotes = Quotes::Strict)
        : at_(text.data()), end_(text.data() + text.size()), quotes_(quotes) {}

    [[nodiscard]] bool failed() const { return failed_; }
    [[nodiscard]] const char* position() const { return at_; }

    /// The next character but blanks, or 0 at the end.
    char peek() {
        while (at_ != end_ && static_cast<unsigned char>(*at_) <= ' ') {
            ++at_;
        }
        return at_ != end_ ? *at_ : '\0';
    }
    bool consume(char expected) {
        const bool found = peek() == expected;
        at_ += found ? 1 : 0;
        return found;
    }

    /// A member's name, and its colon.
    std::string_view key() {
        const std::string_view name = consume('"') ? strictString() : fail();
        return consume(':') ? name : fail();
    }

    /// The text of any value: a string's without its quotes and still escaped.
    std::string_view value() {
        if (consume('"')) {
            return quotes_ == Quotes::Strict ? strictString() : lenientString();
        }
        return at_ != end_ && (*at_ == '{' || *at_ == '[') ? container() : bareWord();
    }

    /// `visit(key)` must consume the member's value. Anything but an object is skipped.
    template <typename Visit>
    void forEachMember(const Visit& visit) {
        walk('{', '}', [&] { visit(key()); });
    }
    /// `visit()` must consume the element. Anything but an array is skipped.
    template <typename Visit>
    void forEachElement(const Visit& visit) {
        walk('[', ']', visit);
    }

private:
    template <typename Visit>
    void walk(char open, char close, const Visit& visit) {
        if (!consume(open)) {
            value();
            return;
        }
        if (++depth_ > maxDepth) {
            fail();
        }
        while (!failed_ && !consume(close)) {
            inArray_ = open == '[';
            visit();
            if (!failed_ && !consume(',') && peek() != close) {
                fail();
            }
        }
        --depth_;
    }

    std::string_view fail() {
        failed_ = true;
        return {};
    }

    std::string_view bareWord() {
        const char* start = at_;
        while (at_ != end_ && *at_ > ' ' && *at_ != ',' && *at_ != '}' && *at_ != ']' && *at_ != '"') {
            ++at_;
        }
        return at_ == start ? fail() : std::string_view(start, at_);
    }

    std::string_view strictString() {
        const char* start = at_;
        while (const auto* quote =
                   static_cast<const char*>(std::memchr(at_, '"', static_cast<std::size_t>(end_ - at_)))) {
            at_ = quote + 1;
            const char* escapes = quote;
            while (escapes != start && escapes[-1] == '\\') {
                --escapes;
            }
            if ((quote - escapes) % 2 == 0) {
                return {start, quote};
            }
        }
        at_ = end_;
        return fail();
    }

    std::string_view lenientString();
    std::string_view container();

    const char* at_;
    const char* end_;
    Quotes quotes_;
    int depth_ = 0;
    bool inArray_ = false;
    bool failed_ = false;
};

/// A string value's text as valid UTF-8. An escape that JSON lacks, as in a Windows path, stays as it is.
std::string unescaped(std::string_view raw);

// Each gives nothing for text that is no number, is not finite or does not fit.
std::optional<std::int64_t> parseInteger(std::string_view text);
std::optional<double> parseNumber(std::string_view text);
/// Digit by digit, since a double resolves Unix microseconds to a quarter of one.
std::optional<Nanos> parseMicroseconds(std::string_view text);

} // namespace stepscope
