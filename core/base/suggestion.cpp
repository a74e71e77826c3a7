#include "core/base/suggestion.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace stepscope {
namespace {

std::string lettersAndDigits(std::string_view text) {
    std::string kept;
    for (const unsigned char character : text) {
        if (std::isalnum(character) != 0) {
            kept += static_cast<char>(std::tolower(character));
        }
    }
    return kept;
}

std::size_t editsBetween(const std::string& from, const std::string& to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t index = 1; index < row.size(); ++index) {
            const std::size_t replaced = diagonal + (letter == to[index - 1] ? 0 : 1);
            diagonal = std::exchange(row[index], std::min({replaced, row[index] + 1, row[index - 1] + 1}));
        }
    }
    return row.back();
}

} // namespace

std::string didYouMean(std::string_view word, const std::vector<std::string>& candidates) {
    const std::string typed = lettersAndDigits(word);
    const std::size_t tolerated = std::max<std::size_t>(2, typed.size() / 3);
    std::size_t fewest = tolerated + 1;
    std::string suggestion;
    for (const std::string& candidate : candidates) {
        const std::string known = lettersAndDigits(candidate);
        const bool contained =
            std::min(typed.size(), known.size()) >= 4 &&
            (typed.find(known) != std::string::npos || known.find(typed) != std::string::npos);
        const std::size_t edits = std::min(editsBetween(typed, known), contained ? tolerated : fewest);
        if (edits < fewest) {
            fewest = edits;
            suggestion = " Did you mean " + candidate + "?";
        }
    }
    return suggestion;
}

} // namespace stepscope
