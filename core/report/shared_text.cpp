#include "core/report/shared_text.h"

#include "core/base/text.h"

#include <algorithm>
#include <set>

namespace stepscope {
namespace {

using RunIndices = std::vector<std::size_t>;

std::vector<Phrase> labelOfRuns(const RunSet& set, const RunIndices& runs) {
    if (runs.size() == set.runs.size()) {
        return {{runs.size() == 2 ? "Both runs" : "All runs", Phrase::Style::Strong}};
    }
    std::vector<Phrase> label;
    for (const std::size_t run : runs) {
        label.push_back({label.empty() ? "" : ", "});
        std::ranges::move(runLabel(set.runs[run]), std::back_inserter(label));
    }
    return label;
}

/// Calls `visit` on each piece of text in a block, which may be const.
template <typename AnyBlock, typename Visit>
void forEachText(AnyBlock& block, const Visit& visit) {
    const auto visitPhrases = [&](auto& phrases) {
        for (auto& phrase : phrases) {
            visit(phrase.text);
        }
    };
    if (auto* paragraph = std::get_if<Paragraph>(&block)) {
        visitPhrases(paragraph->phrases);
    } else if (auto* table = std::get_if<TextTable>(&block)) {
        std::ranges::for_each(table->header, visit);
        for (auto& row : table->rows) {
            std::ranges::for_each(row, visit);
        }
    } else if (auto* entry = std::get_if<FindingEntry>(&block)) {
        visitPhrases(entry->owner);
        visit(entry->summary);
        for (auto& [label, text] : entry->details) {
            visit(label);
            visit(text);
        }
    } else if (auto* bars = std::get_if<BarData>(&block)) {
        for (auto& key : bars->legend) {
            visit(key.label);
        }
    }
}

/// Each different text, with the names of the runs that have it.
using TextsByRuns = std::vector<std::pair<std::string, std::vector<std::string>>>;

TextsByRuns textsOf(const RunSet& set, const std::vector<FindingEntry>& alike,
                    const std::function<std::string(const FindingEntry&)>& textOf) {
    TextsByRuns texts;
    for (const FindingEntry& entry : alike) {
        if (const std::string text = textOf(entry); !text.empty()) {
            const auto same = std::ranges::find(texts, text, &TextsByRuns::value_type::first);
            (same != texts.end() ? *same : texts.emplace_back(text, std::vector<std::string>()))
                .second.push_back(set.runs[entry.run].name());
        }
    }
    return texts;
}

FindingEntry mergedEntry(const RunSet& set, const std::vector<FindingEntry>& alike) {
    FindingEntry merged = alike.front();
    merged.details.clear();
    RunIndices owners;
    for (const FindingEntry& entry : alike) {
        if (entry.summary == merged.summary) {
            owners.push_back(entry.run);
        }
        if (&entry != &alike.front()) {
            merged.alsoIn.emplace_back(entry.run, entry.index);
        }
    }
    merged.owner = labelOfRuns(set, owners);
    merged.owner.push_back({": "});
    for (const auto& [text, names] : textsOf(set, alike, &FindingEntry::summary)) {
        if (text != merged.summary) {
            merged.details.emplace_back("In " + listed(names), text);
        }
    }
    std::vector<std::string> labels;
    for (const FindingEntry& entry : alike) {
        for (const auto& [label, text] : entry.details) {
            if (std::ranges::count(labels, label) == 0) {
                labels.push_back(label);
            }
        }
    }
    for (const std::string& label : labels) {
        TextsByRuns texts = textsOf(set, alike, [&](const FindingEntry& entry) {
            const auto own =
                std::ranges::find(entry.details, label, &std::pair<std::string, std::string>::first);
            return own == entry.details.end() ? "" : own->second;
        });
        // One run's evidence stands for a crowd's. Each run's own is there when it is shown alone.
        texts.resize((label == "Evidence" || label == "Where") && texts.size() > 2 ? 1 : texts.size());
        for (const auto& [text, names] : texts) {
            merged.details.emplace_back(
                names.size() == alike.size() ? label : label + " (" + listed(names) + ")", text);
        }
    }
    return merged;
}

} // namespace

std::string wordsOf(const Block& block) {
    std::string words;
    forEachText(block, [&](const std::string& text) { words += text + '\n'; });
    if (const auto* rows = std::get_if<RunRows>(&block)) {
        for (const RunCaption& caption : rows->captions) {
            words += caption.speed + '\n' + joined(caption.figures, "\n") + '\n' + caption.setup + '\n';
        }
        for (const RowColumn& column : rows->columns) {
            words += column.title + '\n';
            for (const LegendEntry& key : column.legend) {
                words += key.label + '\n';
            }
        }
    }
    return words;
}

Blocks withSharedOnce(const RunSet& set, const std::vector<Blocks>& byRun) {
    if (byRun.size() == 1) {
        return byRun.front();
    }
    std::map<std::string, std::set<std::size_t>> ownersOf;
    for (std::size_t run = 0; run < byRun.size(); ++run) {
        for (const Block& block : byRun[run]) {
            ownersOf[wordsOf(block)].insert(run);
        }
    }
    // By the number of owners, then by owner.
    std::map<std::pair<std::size_t, RunIndices>, Blocks> groups;
    for (std::size_t run = 0; run < byRun.size(); ++run) {
        for (const Block& block : byRun[run]) {
            if (const auto& owners = ownersOf[wordsOf(block)]; *owners.begin() == run) {
                groups[{owners.size(), RunIndices(owners.begin(), owners.end())}].push_back(block);
            }
        }
    }
    Blocks all;
    for (auto& [owners, blocks] : groups) {
        all.emplace_back(Paragraph{labelOfRuns(set, owners.second), Paragraph::Role::Subheading});
        std::ranges::move(blocks, std::back_inserter(all));
    }
    return all;
}

Blocks mergedFindingBlocks(const RunSet& set) {
    std::vector<std::vector<FindingEntry>> groups;
    for (std::size_t run = 0; set.runs.size() > 1 && run < set.runs.size(); ++run) {
        for (const Block& block : findingBlocks(set, run, true)) {
            if (const auto* entry = std::get_if<FindingEntry>(&block)) {
                const auto same = std::ranges::find_if(groups, [&](const std::vector<FindingEntry>& group) {
                    const Finding& other = *group.front().finding;
                    return group.back().run != run && other.id == entry->finding->id &&
                           other.severity == entry->finding->severity &&
                           other.fixText == entry->finding->fixText;
                });
                (same != groups.end() ? *same : groups.emplace_back()).push_back(*entry);
            }
        }
    }
    if (groups.empty()) {
        return findingBlocks(set, 0, true);
    }
    // Every run's first finding comes before any run's second.
    std::ranges::stable_sort(groups, {}, [](const std::vector<FindingEntry>& group) {
        return std::pair(group.front().finding->severity == Severity::Hint,
                         std::ranges::min_element(group, {}, &FindingEntry::index)->index);
    });
    Blocks blocks;
    std::map<std::string, std::size_t> adviceGivenFor;
    for (const auto& group : groups) {
        FindingEntry entry = mergedEntry(set, group);
        for (auto& [label, text] : entry.details) {
            if (label == "Fix" || label == "Caution") {
                const auto [first, isNew] = adviceGivenFor.emplace(entry.finding->id + text, entry.run);
                text = isNew ? text : "As above, for " + set.runs[first->second].name() + ".";
            }
        }
        blocks.emplace_back(std::move(entry));
    }
    return blocks;
}

Document withShortNames(Document document, const RunSet& set) {
    // The longest first, because one name may hold another. Which of two equal names is meant cannot be told.
    std::vector<std::pair<std::string, std::string>> labels;
    for (const ShownRun& run : set.runs) {
        if (!run.name().empty() && std::ranges::count(set.runs, run.name(), &ShownRun::name) == 1) {
            labels.emplace_back(run.name(), run.label);
        }
    }
    std::ranges::sort(labels, std::greater{}, [](const auto& names) { return names.first.size(); });
    const auto shorten = [&](std::string& text) {
        std::string result;
        for (std::string_view rest = text; !rest.empty();) {
            const auto found = std::ranges::find_if(
                labels, [&](const auto& names) { return rest.starts_with(names.first); });
            result += found != labels.end() ? std::string_view(found->second) : rest.substr(0, 1);
            rest.remove_prefix(found != labels.end() ? found->first.size() : 1);
        }
        text = std::move(result);
    };
    for (Section& section : document) {
        for (Block& block : section.blocks) {
            forEachText(block, shorten);
            if (auto* table = std::get_if<TextTable>(&block); table != nullptr && table->hasRunColumns) {
                std::ranges::transform(set.runs, table->header.begin() + 1, &ShownRun::label);
            }
        }
    }
    return document;
}

} // namespace stepscope
