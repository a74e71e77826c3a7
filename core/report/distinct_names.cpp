#include "core/report/distinct_names.h"

#include "core/base/text.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

namespace stepscope {
namespace {

constexpr std::size_t shortNameBytes = 20;
constexpr std::string_view nameSeparators = " -_./,:+";

struct NameWord {
    std::string_view separator; ///< Before it.
    std::string_view text;
};

using NameWords = std::vector<NameWord>;

/// A number stays with the word before it, as in "lr-1e-4", because alone it says nothing.
NameWords wordsOfName(std::string_view name) {
    NameWords words;
    for (std::size_t from = 0; from < name.size();) {
        const std::size_t start = std::min(name.find_first_not_of(nameSeparators, from), name.size());
        const std::size_t end = std::min(name.find_first_of(nameSeparators, start), name.size());
        if (!words.empty() && (start == end || std::isdigit(static_cast<unsigned char>(name[start])) != 0)) {
            words.back().text = {words.back().text.begin(), name.begin() + end};
        } else {
            words.push_back({name.substr(from, start - from), name.substr(start, end - start)});
        }
        from = end;
    }
    return words;
}

bool hasNameWord(const NameWords& words, std::string_view text) {
    return std::ranges::find(words, text, &NameWord::text) != words.end();
}

/// `keepsFirst` is for names that others stand beside, which need their first word to be told from those.
std::vector<std::string> withoutSharedWords(const std::vector<std::string>& names, bool keepsFirst) {
    std::vector<NameWords> all(names.size());
    std::ranges::transform(names, all.begin(), wordsOfName);
    const auto isShared = [&](const NameWord& word) {
        return std::ranges::all_of(all,
                                   [&](const NameWords& words) { return hasNameWord(words, word.text); });
    };
    // A name that is all in the others, as "bert-base" in "bert-base-fixed", keeps its last word in each.
    const auto inner = std::ranges::find_if(
        all, [&](const NameWords& words) { return !words.empty() && std::ranges::all_of(words, isShared); });
    std::vector<std::string> labels;
    for (const NameWords& words : all) {
        std::string& label = labels.emplace_back();
        bool skipped = false;
        for (const NameWord& word : words) {
            const bool kept = !isShared(word) || (keepsFirst && label.empty()) ||
                              (inner != all.end() && word.text == inner->back().text);
            if (kept && !label.empty()) {
                label += keepsFirst && skipped ? "…" : word.separator;
            }
            label += kept ? word.text : "";
            skipped = !kept;
        }
    }
    return labels;
}

bool continuesCharacter(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

/// For names that differ within one long word.
void dropSharedEnds(std::vector<std::string>& labels) {
    constexpr std::size_t context = 6;
    const std::string first = labels.front();
    std::size_t head = first.size();
    std::size_t tail = first.size();
    for (const std::string& label : labels) {
        head = std::min<std::size_t>(head, std::ranges::mismatch(first, label).in1 - first.begin());
    }
    for (const std::string& label : labels) {
        const auto differs = std::mismatch(first.rbegin(), first.rend(), label.rbegin(), label.rend()).first;
        tail = std::min({tail, static_cast<std::size_t>(differs - first.rbegin()), label.size() - head});
    }
    for (std::string& label : labels) {
        std::size_t from = head > shortNameBytes ? head - context : 0;
        std::size_t to = label.size() - (tail > shortNameBytes ? tail - context : 0);
        for (; from > 0 && continuesCharacter(label[from]); --from) {
        }
        for (; to < label.size() && continuesCharacter(label[to]); ++to) {
        }
        label = (from > 0 ? "…" : "") + label.substr(from, to - from) + (to < label.size() ? "…" : "");
    }
}

/// `names` are all different.
std::vector<std::string> shortenedTogether(const std::vector<std::string>& names, bool keepsFirst) {
    // Beside unlike names, what these share tells more, so they keep it for as long as it fits.
    const std::size_t limit = keepsFirst ? 24 : shortNameBytes;
    const auto isShort = [limit](const std::string& name) { return name.size() <= limit; };
    if (names.size() < 2 || std::ranges::all_of(names, isShort)) {
        return names;
    }
    std::vector<std::string> labels = withoutSharedWords(names, keepsFirst);
    dropSharedEnds(labels);
    const std::set<std::string> different(labels.begin(), labels.end());
    return different.size() == names.size() && !different.contains("") ? labels : names;
}

} // namespace

std::vector<std::string> distinctNames(const std::vector<std::string>& names) {
    const std::set<std::string> different(names.begin(), names.end());
    const std::vector<std::string> whole(different.begin(), different.end());
    std::vector<std::string> shorter = shortenedTogether(whole, false);

    // Some may have more in common, such as a sweep's runs beside another run.
    std::map<std::string, std::vector<std::size_t>> families;
    for (std::size_t index = 0; index < shorter.size(); ++index) {
        const NameWords words = wordsOfName(shorter[index]);
        families[shortened(words.empty() ? "" : words.front().text, shortNameBytes)].push_back(index);
    }
    for (const auto& [start, members] : families) {
        std::vector<std::string> family;
        for (const std::size_t member : members) {
            family.push_back(shorter[member]);
        }
        family = shortenedTogether(family, true);
        for (std::size_t index = 0; index < members.size(); ++index) {
            shorter[members[index]] = family[index];
        }
    }

    std::vector<std::string> labels;
    std::map<std::string, int> uses;
    for (const std::string& name : names) {
        const std::string& label =
            shorter[static_cast<std::size_t>(std::ranges::lower_bound(whole, name) - whole.begin())];
        const int use = ++uses[label];
        labels.push_back(use > 1 ? label + " (" + std::to_string(use) + ")" : label);
    }
    return labels;
}

} // namespace stepscope
