#include "core/report/verdict_blocks.h"

#include "core/base/text.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

using Style = Phrase::Style;

void addComparison(Blocks& blocks, const RunSet& set, std::size_t run) {
    const Comparison& comparison = set.comparisons[run - 1];
    if (set.runs.size() == 2) {
        const bool isClear = comparison.comparable() && comparison.verdict != Verdict::NoClearDifference;
        const std::string interval =
            isClear && comparison.speedupCi
                ? fmt::format(" The 95% interval is {} per {}.", formatSpeedup(*comparison.speedupCi),
                              labelOf(comparison.basis))
                : "";
        blocks.emplace_back(Paragraph{{{comparison.headline}}, Paragraph::Role::Title});
        blocks.emplace_back(Paragraph{{{comparison.explanation}, {interval, Style::Muted}}});
        return;
    }
    blocks.emplace_back(Paragraph{{{"", Style::RunDot, set.runs[run].colour},
                                   {comparison.headline},
                                   {" " + comparison.explanation, Style::Muted}}});
}

/// "Not comparable: b and c (different work); d (busy machine). ", or nothing.
std::string listIncomparable(const RunSet& set) {
    std::map<Obstacle, std::vector<std::string>> names;
    for (const Comparison& comparison : set.comparisons) {
        if (comparison.obstacle) {
            names[*comparison.obstacle].push_back(comparison.name);
        }
    }
    std::vector<std::string> groups;
    groups.reserve(names.size());
    for (const auto& [obstacle, runs] : names) {
        groups.push_back(fmt::format("{} ({})", listed(runs), labelOf(obstacle)));
    }
    return groups.empty() ? "" : "Not comparable: " + joined(groups, "; ") + ". ";
}

Paragraph bestOfSeveral(const RunSet& set) {
    const auto gainOf = [](const Comparison& comparison) {
        return comparison.comparable() && comparison.verdict == Verdict::Faster
                   ? comparison.speedup.value_or(0)
                   : 0;
    };
    const auto best = std::ranges::max_element(set.comparisons, {}, gainOf);
    const std::string apart = listIncomparable(set);
    const std::string& baseline = set.runs.front().name();
    std::string lead = "The baseline is " + baseline + ".";
    if (gainOf(*best) > 0) {
        lead = best->name + " gains the most over the baseline, " + baseline + ".";
    } else if (std::ranges::any_of(set.comparisons, &Comparison::comparable)) {
        lead = fmt::format("No {}run is clearly faster than the baseline, {}.", apart.empty() ? "" : "other ",
                           baseline);
    }
    return {{{apart + lead}}, Paragraph::Role::Title};
}

Paragraph unfinishedRun(const ShownRun& run) {
    const RunInfo& info = run.whole().info;
    const std::string state =
        info.status == RunStatus::Running ? "still running" : lowercase(labelOf(info.status));
    Paragraph paragraph{runLabel(run)};
    paragraph.phrases.push_back({": " + state + ". ", Style::Muted});
    paragraph.phrases.push_back({shortened(info.statusMessage, 1000),
                                 info.status == RunStatus::Cancelled ? Style::Muted : Style::Bad});
    return paragraph;
}

} // namespace

std::vector<Phrase> runLabel(const ShownRun& run) {
    return {{"", Style::RunDot, run.colour}, {run.name(), Style::Strong}};
}

Blocks verdictBlocks(const RunSet& set, const FixJudge& judge) {
    Blocks blocks;
    if (set.runs.size() == 1) {
        blocks.emplace_back(Paragraph{{{set.runs.front().analysis().verdict}}, Paragraph::Role::Verdict});
    } else if (set.runs.size() > 2) {
        blocks.emplace_back(bestOfSeveral(set));
    }
    for (std::size_t run = 1; run < set.runs.size(); ++run) {
        // With many runs, a line for each would push all else out of sight; they follow further down.
        if (set.runs.size() <= 3) {
            addComparison(blocks, set, run);
        }
        const std::string tried = judge ? judge(set.runs.front().analysis(), set.runs[run].analysis()) : "";
        if (!tried.empty()) {
            blocks.emplace_back(Paragraph{{{"Tried fix:", Style::Strong}, {" " + tried}}});
        }
    }
    for (const ShownRun& run : set.runs) {
        if (run.whole().info.status != RunStatus::Complete) {
            blocks.emplace_back(unfinishedRun(run));
        }
        const std::string divergence = describeDivergence(run.analysis().run);
        if (set.runs.size() > 3 && !divergence.empty()) {
            blocks.emplace_back(Paragraph{{{inRun(run.analysis(), divergence), Style::Bad}}});
        }
    }
    return blocks;
}

Blocks findingBlocks(const RunSet& set, std::size_t run, bool explainsHints) {
    Blocks blocks;
    for (const Finding& finding : set.runs[run].analysis().findings) {
        FindingEntry entry{
            .run = run, .index = blocks.size(), .finding = &finding, .summary = finding.summary};
        if (explainsHints || finding.severity != Severity::Hint) {
            entry.details = {{"Evidence", finding.evidence},     {"Where", describeWhere(finding)},
                             {"Fix", finding.fixText},           {"Caution", finding.caution},
                             {"Saves", describeSaving(finding)}, {"Cause", finding.explainedBy}};
            std::erase_if(entry.details, [](const auto& detail) { return detail.second.empty(); });
        }
        blocks.emplace_back(std::move(entry));
    }
    if (blocks.empty() && explainsHints) {
        blocks.emplace_back(Paragraph{{{"No findings in what was measured.", Style::Muted}}});
    }
    return blocks;
}

} // namespace stepscope
