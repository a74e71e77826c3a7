#include "core/trace/distinct_kernel_names.h"

#include "core/base/text.h"
#include "core/trace/kernel_names.h"

#include <algorithm>
#include <map>

namespace stepscope {
namespace {

struct Namesake {
    std::size_t index = 0;
    std::vector<std::string_view> words;
    std::vector<std::string> telling;
};

/// Without namespaces and enclosing classes, which say little.
std::vector<std::string_view> wordsOfSignature(std::string_view name) {
    constexpr std::string_view separators = " <>(){},*&:";
    std::vector<std::string_view> words;
    for (std::size_t start = name.find_first_not_of(separators); start != std::string_view::npos;) {
        const std::size_t end = std::min(name.find_first_of(separators, start), name.size());
        if (!name.substr(end).starts_with("::")) {
            words.push_back(name.substr(start, end - start));
        }
        start = name.find_first_not_of(separators, end);
    }
    return words;
}

/// Splits the group at the first word in which it differs, then each part again.
void findTellingWords(std::vector<Namesake>& all) {
    constexpr std::size_t maxWords = 4;
    std::vector<std::pair<std::vector<Namesake*>, std::size_t>> groups(1);
    std::ranges::transform(all, std::back_inserter(groups.front().first), [](Namesake& one) { return &one; });
    while (!groups.empty()) {
        const auto [group, position] = std::move(groups.back());
        groups.pop_back();
        std::map<std::string_view, std::vector<Namesake*>> parts;
        for (Namesake* one : group) {
            parts[position < one->words.size() ? one->words[position] : ""].push_back(one);
        }
        for (auto& [word, part] : parts) {
            if (word.empty()) {
                continue;
            }
            for (Namesake* one : part) {
                if (parts.size() > 1) {
                    one->telling.emplace_back(word);
                }
            }
            if (part.size() > 1 && part.front()->telling.size() < maxWords) {
                groups.emplace_back(std::move(part), position + 1);
            }
        }
    }
}

} // namespace

std::vector<std::string> distinctKernelNames(const std::vector<std::string>& names) {
    std::vector<std::string> result;
    std::map<std::string, std::vector<Namesake>> namesakes;
    for (std::size_t index = 0; index < names.size(); ++index) {
        namesakes[result.emplace_back(shortKernelName(names[index]))].push_back(
            {index, wordsOfSignature(names[index])});
    }
    for (auto& [name, group] : namesakes) {
        if (group.size() > 1) {
            findTellingWords(group);
        }
        for (const Namesake& one : group) {
            result[one.index] += one.telling.empty() ? "" : " <" + joined(one.telling, ", ") + ">";
        }
    }
    std::map<std::string, int> seen;
    for (std::string& name : result) {
        if (const int times = ++seen[name]; times > 1) {
            name += " #" + std::to_string(times);
        }
    }
    return result;
}

} // namespace stepscope
