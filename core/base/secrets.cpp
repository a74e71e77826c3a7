#include "core/base/secrets.h"

#include "core/base/error.h"
#include "core/base/resources.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <memory>
#include <optional>
#include <span>
#include <sstream>
#include <unistd.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace stepscope {
namespace {
namespace masking {

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
        result.append(text.substr(0, at)).append(to);
        text.remove_prefix(at + from.size());
    }
    return result.append(text);
}

/// secret_patterns.txt describes its own format.
std::map<std::string, std::string> readPatterns() {
    std::map<std::string, std::string> patterns;
    std::istringstream file{std::string(resources().at("secret_patterns.txt"))};
    for (std::string name, text; file >> name && std::getline(file, text);) {
        if (name.starts_with('#')) {
            continue;
        }
        text.erase(0, text.find_first_not_of(' '));
        for (const auto& [earlier, pattern] : patterns) {
            text = replaced(text, fmt::format("%{}%", earlier), fmt::format("(?:{})", pattern));
        }
        std::string& alternatives = patterns[name];
        alternatives.append(alternatives.empty() ? "" : "|").append(text);
    }
    return patterns;
}

struct Range {
    std::size_t start = 0;
    std::size_t end = 0;

    [[nodiscard]] std::string_view of(std::string_view text) const { return text.substr(start, end - start); }
};

struct Match {
    Range whole;
    std::optional<Range> group; ///< The last one that took part.
};

/// It matches bytes, so invalid UTF-8 is text like any other.
class Pattern {
public:
    explicit Pattern(const std::string& name, std::uint32_t options = 0) {
        static const auto patterns = readPatterns();
        int error = 0;
        PCRE2_SIZE offset = 0;
        code_.reset(pcre2_compile(bytes(patterns.at(name)), patterns.at(name).size(), PCRE2_DOTALL | options,
                                  &error, &offset, nullptr));
        if (!code_) {
            throw Error("The built-in pattern of secrets '" + name + "' is not valid.");
        }
        pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE); // Where this fails, matching is only slower.
    }

    [[nodiscard]] std::optional<Match> find(std::string_view text, std::size_t start = 0) const {
        const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
            pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
        const int groups = pcre2_match(code_.get(), bytes(text), text.size(), start, 0, match.get(), nullptr);
        if (groups == PCRE2_ERROR_NOMATCH || start == text.size()) {
            return std::nullopt;
        }
        if (groups <= 0) {
            const Range rest{start, text.size()}; // What could not be searched may hold a secret.
            return Match{rest, rest};
        }
        const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(match.get());
        const auto last = static_cast<std::size_t>(groups - 1);
        return Match{{offsets[0], offsets[1]},
                     last > 0 ? std::optional(Range{offsets[2 * last], offsets[2 * last + 1]})
                              : std::nullopt};
    }

private:
    static PCRE2_SPTR bytes(std::string_view text) {
        return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
    }

    std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

/// A way to write a name and its value.
struct Pair {
    Pattern name;
    Pattern value;

    explicit Pair(const std::string& rule) : name(rule), value(rule + "_value", PCRE2_ANCHORED) {}
};

bool isSecret(std::string_view name, std::string_view value) {
    constexpr std::size_t nameEnd = 100;
    constexpr std::size_t valueStart = 200;
    static const Pattern secret("secret");
    name.remove_prefix(name.size() - std::min(name.size(), nameEnd));
    return secret.find(fmt::format("{}={}", name, value.substr(0, valueStart))).has_value();
}

std::string without(std::string_view text, const std::vector<Range>& secrets) {
    std::string masked;
    std::size_t copied = 0;
    for (const Range& secret : secrets) {
        // What is masked already stays as it is, with the quotes that a shell needs around it.
        if (secret.of(text).find_first_not_of("*\"'\\") == std::string_view::npos) {
            continue;
        }
        masked.append(Range{copied, secret.start}.of(text)).append(maskedSecret);
        for (auto more = std::ranges::count(secret.of(text), '\0'); more > 0; --more) {
            masked.append(1, '\0').append(maskedSecret);
        }
        copied = secret.end;
    }
    return masked.append(text.substr(copied));
}

std::vector<Range> matchesOf(const Pattern& rule, std::string_view text) {
    std::vector<Range> secrets;
    for (auto match = rule.find(text); match; match = rule.find(text, match->whole.end)) {
        secrets.push_back(match->group.value_or(match->whole));
    }
    return secrets;
}

/// Adds the items of the list or object that opens at `position`, and returns where it ends.
std::size_t addItems(std::string_view text, std::size_t position, std::vector<Range>& secrets) {
    static const Pattern items("item");
    int depth = 0;
    while (const auto item = items.find(text, position)) {
        position = item->whole.end;
        const char first = text[item->whole.start];
        if (item->group) {
            secrets.push_back(*item->group);
        } else if (first == '[' || first == '{' || first == '(') {
            ++depth;
        } else if (first == '\0' || ((first == ']' || first == '}' || first == ')') && --depth == 0)) {
            break;
        }
    }
    return position;
}

std::vector<Range> valuesOf(const Pair& rule, std::string_view text) {
    std::vector<Range> secrets;
    std::size_t position = 0;
    while (const auto name = rule.name.find(text, position)) {
        position = name->whole.end;
        if (!isSecret(name->group.value_or(name->whole).of(text), text.substr(position))) {
            continue;
        }
        const auto value = rule.value.find(text, position);
        if (value && value->group) {
            secrets.push_back(*value->group);
            position = value->whole.end;
        } else if (value) {
            position = addItems(text, position, secrets);
        }
    }
    return secrets;
}

std::string masked(std::string text, bool holdsArguments) {
    // A shorter value, such as "true", would mask ordinary text.
    constexpr std::size_t minVariableLength = 8;
    static const Pattern context("context");
    static const std::array pairs{Pair("argument"), Pair("line"), Pair("assignment"), Pair("word")};
    static const Pattern shape("shape");
    // The shell has put `$WANDB_API_KEY` in place by the time that we see it, under whatever flag.
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view variable = *entry;
        const std::size_t equals = variable.find('=');
        const std::string_view value = variable.substr(equals + 1);
        if (value.size() >= minVariableLength && contains(text, value) &&
            isSecret(variable.substr(0, equals), value)) {
            text = replaced(text, value, maskedSecret);
        }
    }
    text = without(text, matchesOf(context, text));
    for (const Pair& rule : std::span(pairs).subspan(holdsArguments ? 0 : 1)) {
        text = without(text, valuesOf(rule, text));
    }
    return without(text, matchesOf(shape, text));
}

} // namespace masking
} // namespace

std::string maskSecrets(std::string_view text) {
    return masking::masked(std::string(text), false);
}

std::vector<std::string> maskSecrets(const std::vector<std::string>& arguments) {
    std::string text(1, '\0');
    for (std::string argument : arguments) {
        std::ranges::replace(argument, '\0', ' ');
        text.append(argument).append(1, '\0');
    }
    std::istringstream stream(masking::masked(text, true).substr(1));
    std::vector<std::string> masked;
    for (std::string argument; std::getline(stream, argument, '\0');) {
        masked.push_back(argument);
    }
    return masked;
}

std::string maskedCommandLine(const std::vector<std::string>& arguments) {
    return shellJoin(maskSecrets(arguments));
}

} // namespace stepscope
