#include "core/base/secrets.h"

#include "core/base/error.h"
#include "core/base/resources.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"

#include <array>
#include <fmt/core.h>
#include <memory>
#include <optional>
#include <sstream>
#include <unistd.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace stepscope {
namespace {
namespace masking {

std::string replaced(std::string text, std::string_view from, std::string_view to) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
        text.replace(at, from.size(), to);
    }
    return text;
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

/// It matches bytes, so invalid UTF-8 is text like any other.
class Pattern {
public:
    explicit Pattern(const std::string& name) {
        static const auto patterns = readPatterns();
        int error = 0;
        PCRE2_SIZE offset = 0;
        code_.reset(pcre2_compile(bytes(patterns.at(name)), patterns.at(name).size(), PCRE2_DOTALL, &error,
                                  &offset, nullptr));
        if (!code_) {
            throw Error("The built-in pattern of secrets '" + name + "' is not valid.");
        }
        pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE); // Where this fails, matching is only slower.
    }

    [[nodiscard]] bool matches(std::string_view text) const { return secretIn(text, 0).has_value(); }

    [[nodiscard]] std::string mask(std::string_view text) const {
        std::string masked;
        std::size_t copied = 0;
        while (copied < text.size()) {
            const auto secret = secretIn(text, copied);
            if (!secret) {
                break;
            }
            masked.append(text.substr(copied, secret->first - copied)).append(maskedSecret);
            copied = secret->second;
        }
        return masked.append(text.substr(copied));
    }

private:
    using Range = std::pair<std::size_t, std::size_t>;

    static PCRE2_SPTR bytes(std::string_view text) {
        return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
    }

    [[nodiscard]] std::optional<Range> secretIn(std::string_view text, std::size_t start) const {
        const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
            pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
        const int groups = pcre2_match(code_.get(), bytes(text), text.size(), start, 0, match.get(), nullptr);
        if (groups == PCRE2_ERROR_NOMATCH) {
            return std::nullopt;
        }
        if (groups <= 0) {
            return Range{start, text.size()}; // What could not be searched may hold a secret.
        }
        const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(match.get());
        const auto last = static_cast<std::size_t>(groups - 1);
        return Range{offsets[2 * last], offsets[2 * last + 1]};
    }

    std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

} // namespace masking
} // namespace

std::string maskSecrets(std::string_view text) {
    using masking::Pattern;
    static const Pattern secretVariable("variable");
    static const std::array rules{Pattern("url"), Pattern("assignment"), Pattern("flag_value"),
                                  Pattern("token")};
    std::string masked(text);
    // The shell has put `$WANDB_API_KEY` in place by the time that we see it, under whatever flag.
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view variable = *entry;
        const std::string_view value = variable.substr(variable.find('=') + 1);
        if (!value.empty() && contains(masked, value) && secretVariable.matches(variable)) {
            masked = masking::replaced(masked, value, maskedSecret);
        }
    }
    for (const Pattern& rule : rules) {
        masked = rule.mask(masked);
    }
    return masked;
}

std::vector<std::string> maskSecrets(const std::vector<std::string>& arguments) {
    static const masking::Pattern secretFlag("flag");
    static const masking::Pattern secretArgument("argument");
    std::vector<std::string> masked;
    std::string_view previous;
    for (const std::string_view argument : arguments) {
        const bool isSecret = secretFlag.matches(previous) && !argument.starts_with("--");
        masked.push_back(isSecret ? std::string(maskedSecret) : maskSecrets(secretArgument.mask(argument)));
        previous = argument;
    }
    return masked;
}

std::string maskedCommandLine(const std::vector<std::string>& arguments) {
    return shellJoin(maskSecrets(arguments));
}

} // namespace stepscope
