#include "core/base/secrets.h"

#include "core/base/shell_words.h"
#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <unistd.h>

namespace stepscope {
namespace {
namespace masking {

constexpr std::size_t none = std::string_view::npos;

// Lists of words, each between spaces.
constexpr std::string_view secretEndings =
    " token password passwd passphrase secret apikey accesskey secretkey "
    "credential credentials authorization signature ";
constexpr std::string_view secretWords = " pass pwd auth sig pat ";
constexpr std::string_view secretKeyKinds =
    " api access secret private auth license account encryption ssh app "
    "client wandb openai hf hub aws ";
constexpr std::string_view vocabularyTokenKinds =
    " pad eos bos unk sep cls mask special start end stop per image "
    "placeholder class next first last eot eod ";
constexpr std::string_view switchValues = " true false none null yes no 0 1 ";
constexpr std::array<std::string_view, 19> tokenPrefixes{
    "hf_",   "api_org_", "sk-",   "ghp_", "gho_", "ghu_", "ghs_", "ghr_",      "github_pat_", "glpat-",
    "xoxb-", "xoxp-",    "xoxa-", "AKIA", "ASIA", "AIza", "eyJ",  "wandb_v1_", "ya29."};

struct Range {
    std::size_t start = 0;
    std::size_t end = 0;
};

bool isUpper(char character) {
    return character >= 'A' && character <= 'Z';
}

bool isLower(char character) {
    return character >= 'a' && character <= 'z';
}

bool isAlphanumeric(char character) {
    return isUpper(character) || isLower(character) || (character >= '0' && character <= '9');
}

bool isNameCharacter(char character) {
    return isAlphanumeric(character) || character == '_' || character == '-' || character == '.';
}

/// Lower-case words of snake_case, kebab-case, dotted and camelCase names.
std::vector<std::string> wordsOf(std::string_view name) {
    std::vector<std::string> words;
    char previous = '-';
    for (const char character : name) {
        if (isAlphanumeric(character)) {
            if (!isAlphanumeric(previous) || (isUpper(character) && isLower(previous))) {
                words.emplace_back();
            }
            words.back() += isUpper(character) ? static_cast<char>(character - 'A' + 'a') : character;
        }
        previous = character;
    }
    return words;
}

bool isAmong(std::string_view list, const std::string& word) {
    return list.find(" " + word + " ") != none;
}

/// Names are made of short words; keys have long unbroken runs.
bool looksRandom(std::string_view value) {
    std::size_t run = 0;
    return std::ranges::any_of(value, [&](char character) {
        run = isAlphanumeric(character) ? run + 1 : 0;
        return run >= 16;
    });
}

bool hasSecretEnding(const std::string& word) {
    for (std::size_t start = 0; start < std::min<std::size_t>(word.size(), 16); ++start) {
        if (isAmong(secretEndings, word.substr(start))) {
            return true;
        }
    }
    return false;
}

bool isSecret(std::string_view name, std::string_view value) {
    const std::vector<std::string> words = wordsOf(name);
    const std::vector<std::string> valueWords = wordsOf(value);
    if (words.empty() || value.empty() || (valueWords.size() == 1 && isAmong(switchValues, valueWords[0]))) {
        return false;
    }
    const std::string& last = words.back();
    const std::string kind = words.size() > 1 ? words[words.size() - 2] : "";
    if (last == "key") {
        return kind.empty() || isAmong(secretKeyKinds, kind) || looksRandom(value);
    }
    if (last == "token" && isAmong(vocabularyTokenKinds, kind)) {
        return false;
    }
    return hasSecretEnding(last) || isAmong(secretWords, last);
}

/// `password` in scheme://user:password@host, or a key in the user's place.
Range urlCredential(std::string_view text, std::size_t authority) {
    const std::string_view host =
        text.substr(authority, text.find_first_of("/ \t\n\"'", authority) - authority);
    const std::size_t at = host.rfind('@');
    const std::size_t colon = host.find(':');
    if (at == none || (colon > at && !looksRandom(host.substr(0, at)))) {
        return {};
    }
    return {authority + (colon < at && !looksRandom(host.substr(0, colon)) ? colon + 1 : 0), authority + at};
}

/// The value after `name=`, `"name": `, `--name ` or `Bearer `.
Range valueAfter(std::string_view text, std::string_view name, std::size_t nameEnd) {
    const std::size_t sign = text.find_first_not_of("\"' ", nameEnd);
    const bool assigned = sign != none && (text[sign] == '=' || text[sign] == ':');
    const bool spaced = (name.starts_with('-') || name == "Bearer") && text.substr(nameEnd).starts_with(' ');
    std::size_t start = text.find_first_not_of(' ', assigned ? sign + 1 : nameEnd);
    if (start == none || (!assigned && (!spaced || text[start] == '-'))) {
        return {};
    }
    if (text[start] == '"' || text[start] == '\'') {
        return {start + 1, std::min(text.find(text[start], start + 1), text.size())};
    }
    for (const std::string_view scheme : {"Bearer ", "Basic "}) {
        start += text.substr(start).starts_with(scheme) ? scheme.size() : 0;
    }
    return {start, std::min(text.find_first_of(" \t\r\n\"'&,;)}", start), text.size())};
}

/// The secret that a word is or introduces; else an empty range.
Range secretAt(std::string_view text, Range word) {
    const std::string_view name = text.substr(word.start, word.end - word.start);
    const auto begins = [&](std::string_view prefix) { return name.starts_with(prefix); };
    const bool longHyphenated = begins("sk-") && name.size() >= 40;
    if (std::ranges::any_of(tokenPrefixes, begins) && (looksRandom(name) || longHyphenated)) {
        return word;
    }
    if (text.substr(word.end).starts_with("://")) {
        return urlCredential(text, word.end + 3);
    }
    const Range value = valueAfter(text, name, word.end);
    const std::string_view content = text.substr(value.start, value.end - value.start);
    return name == "Bearer" || isSecret(name, content.substr(0, 256)) ? value : Range{};
}

/// The shell has put `$WANDB_API_KEY` in place by the time that we see it, under whatever flag.
std::string withoutEnvironmentSecrets(std::string text) {
    constexpr std::size_t minSecretLength = 8;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view variable = *entry;
        const std::string_view name = variable.substr(0, variable.find('='));
        const std::string_view value = variable.substr(std::min(name.size() + 1, variable.size()));
        if (value.size() < minSecretLength || value.starts_with('/') || !contains(text, value) ||
            !isSecret(name, value)) {
            continue;
        }
        for (std::size_t at = 0; (at = text.find(value, at)) != none; at += maskedSecret.size()) {
            text.replace(at, value.size(), maskedSecret);
        }
    }
    return text;
}

bool isPlainName(std::string_view text) {
    return std::ranges::all_of(text, isNameCharacter);
}

} // namespace masking
} // namespace

std::string maskSecrets(std::string_view text) {
    std::string masked;
    std::size_t copied = 0;
    for (std::size_t position = 0; position < text.size();) {
        masking::Range word{position, position};
        while (word.end < text.size() && masking::isNameCharacter(text[word.end])) {
            ++word.end;
        }
        const masking::Range secret =
            word.end > word.start ? masking::secretAt(text, word) : masking::Range{};
        if (secret.end > secret.start) {
            masked.append(text.substr(copied, secret.start - copied)).append(maskedSecret);
            copied = secret.end;
        }
        position = std::max({position + 1, word.end, secret.end});
    }
    return masking::withoutEnvironmentSecrets(masked.append(text.substr(copied)));
}

std::vector<std::string> maskSecrets(const std::vector<std::string>& arguments) {
    std::vector<std::string> masked;
    std::string_view flag;
    for (const std::string_view argument : arguments) {
        // An argument's whole value is the secret, whatever characters it holds.
        const std::size_t equals = argument.find('=');
        const std::string_view name = argument.substr(0, equals);
        if (!argument.starts_with("--") && masking::isSecret(flag, argument)) {
            masked.emplace_back(maskedSecret);
        } else if (equals != std::string_view::npos && masking::isPlainName(name) &&
                   masking::isSecret(name, argument.substr(equals + 1))) {
            masked.emplace_back(name).append("=").append(maskedSecret);
        } else {
            masked.push_back(maskSecrets(argument));
        }
        flag = argument.starts_with('-') && masking::isPlainName(argument) ? argument : "";
    }
    return masked;
}

std::string maskedCommandLine(const std::vector<std::string>& arguments) {
    return shellJoin(maskSecrets(arguments));
}

} // namespace stepscope
