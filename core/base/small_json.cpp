#include "core/base/small_json.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/text_decoder.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <utility>

namespace stepscope {
namespace {

class SmallJsonParser {
public:
    SmallJsonParser(std::string_view json, std::string source)
        : whole_(json), rest_(json), source_(std::move(source)) {}

    SmallJson document() {
        take("\xEF\xBB\xBF");
        SmallJson result = value(0);
        skipSpace();
        if (!rest_.empty()) {
            fail("text follows the end");
        }
        return result;
    }

private:
    using Kind = SmallJson::Kind;
    static constexpr int maxDepth = 64;

    [[noreturn]] void fail(const std::string& cause) const {
        const auto line = 1 + std::ranges::count(whole_.substr(0, whole_.size() - rest_.size()), '\n');
        throw Error(source_ + " is not valid JSON: " + (rest_.empty() ? "it ends early" : cause) +
                    " on line " + std::to_string(line) + ".");
    }

    void skipSpace() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

    bool take(std::string_view token) {
        skipSpace();
        const bool found = rest_.starts_with(token);
        rest_.remove_prefix(found ? token.size() : 0);
        return found;
    }

    void expect(const std::string& token) {
        if (!take(token)) {
            fail("'" + token + "' is missing");
        }
    }

    SmallJson value(int depth) { // NOLINT(misc-no-recursion): bounded by maxDepth
        if (depth > maxDepth) {
            fail("values are nested too deeply");
        }
        const bool isObject = take("{");
        if (!isObject && !take("[")) {
            return scalar();
        }
        SmallJson container{.kind = isObject ? Kind::Object : Kind::Array};
        while (!take(isObject ? "}" : "]")) {
            if (!container.items.empty()) {
                expect(",");
            }
            std::string key = isObject ? memberName() : "";
            container.items.push_back(value(depth + 1));
            container.items.back().key = std::move(key);
        }
        return container;
    }

    std::string memberName() {
        expect("\"");
        std::string name = restOfString();
        expect(":");
        return name;
    }

    SmallJson scalar() {
        if (take("\"")) {
            return {.kind = Kind::Text, .text = restOfString()};
        }
        if (take("true")) {
            return {.kind = Kind::Boolean, .number = 1};
        }
        if (take("false")) {
            return {.kind = Kind::Boolean};
        }
        if (take("null")) {
            return {};
        }
        SmallJson result{.kind = Kind::Number};
        const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), result.number);
        if (error != std::errc{}) {
            fail("a value is missing");
        }
        rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
        return result;
    }

    char nextInString() {
        if (rest_.empty()) {
            fail("a string is not closed");
        }
        const char character = rest_.front();
        rest_.remove_prefix(1);
        return character;
    }

    char32_t codeUnit() {
        constexpr std::size_t digits = 4;
        unsigned unit = 0;
        if (rest_.size() < digits ||
            std::from_chars(rest_.data(), rest_.data() + digits, unit, 16).ptr != rest_.data() + digits) {
            fail("a \\u escape needs four hexadecimal digits");
        }
        rest_.remove_prefix(digits);
        return unit;
    }

    char32_t escapedCharacter() {
        constexpr std::string_view written = "\"\\/bfnrt";
        constexpr std::string_view meant = "\"\\/\b\f\n\r\t";
        const char kind = nextInString();
        if (const std::size_t index = written.find(kind); index != std::string_view::npos) {
            return static_cast<unsigned char>(meant[index]);
        }
        if (kind != 'u') {
            fail("a backslash in a string must be doubled");
        }
        const char32_t unit = codeUnit();
        if (isHighSurrogate(unit) && rest_.starts_with("\\u")) {
            rest_.remove_prefix(2);
            return fromSurrogates(unit, codeUnit());
        }
        return unit;
    }

    std::string restOfString() {
        std::string text;
        for (char character = nextInString(); character != '"'; character = nextInString()) {
            if (character == '\\') {
                appendUtf8(text, escapedCharacter());
            } else {
                text += character;
            }
        }
        return text;
    }

    std::string_view whole_;
    std::string_view rest_;
    std::string source_;
};

} // namespace

const SmallJson& SmallJson::operator[](std::string_view name) const {
    static const SmallJson missing;
    const auto found = std::ranges::find(items, name, &SmallJson::key);
    return found == items.end() ? missing : *found;
}

SmallJson SmallJson::parse(std::string_view json, const std::string& source) {
    return SmallJsonParser(json, source).document();
}

std::string readSmallFile(const std::filesystem::path& path) {
    constexpr std::uintmax_t largest = 50'000'000;
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    if (error || size > largest) {
        throw Error(path.string() + ": " +
                    (error ? error.message() : "it is too large to be a configuration") + ".");
    }
    std::string bytes(size, ' ');
    if (!std::ifstream(path, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size))) {
        throw Error(path.string() + ": it cannot be read.");
    }
    std::string text;
    TextDecoder().append(bytes, text);
    return text;
}

} // namespace stepscope
