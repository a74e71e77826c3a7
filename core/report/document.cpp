#include "core/base/text.h"
#include "core/base/units.h"
#include "core/report/code_tables.h"
#include "core/report/memory_report.h"
#include "core/report/metrics.h"
#include "core/report/predictions.h"
#include "core/report/shared_text.h"

#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t maxCodeRows = 6;

constexpr std::array reportMethod{
    "A step is one optimizer update, timed from the end of the one before. Step time (s/it) is the mean, "
    "because a median hides stalls. Warm-up and profiled steps are left out, unless there are no others.",
    "Phases sum to the step time. On a GPU, a phase counts its kernels and the time for which it leaves the "
    "GPU idle. Kernels belong to the step that launched them.",
    "Runs are compared per real token where both know it, else per sample, else per step. The 95% interval "
    "comes from the runs' own steps; where it includes 1, the verdict is no clear difference.",
    "Categories, precision and tensor-core use are read from kernel names. Savings are predicted by "
    "replaying the step. What was "
    "not measured is shown as such, and never as zero.",
};

Paragraph plain(std::string text) {
    return {{{std::move(text)}}};
}

Paragraph aside(std::string text) {
    return {{{std::move(text), Phrase::Style::Muted}}};
}

Blocks withoutEmptyTables(Blocks blocks) {
    std::erase_if(blocks, [](const Block& block) {
        const auto* table = std::get_if<TextTable>(&block);
        const auto* bars = std::get_if<BarData>(&block);
        return (table != nullptr && table->rows.empty()) || (bars != nullptr && bars->groups.empty());
    });
    return blocks;
}

/// Under each run's name, where there are several.
Blocks forEachRun(const RunSet& set, const std::function<Blocks(std::size_t)>& blocksOf) {
    Blocks all;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        Blocks own = withoutEmptyTables(blocksOf(run));
        if (!own.empty() && set.runs.size() > 1) {
            all.emplace_back(Paragraph{runLabel(set.runs[run]), Paragraph::Role::Subheading});
        }
        std::ranges::move(own, std::back_inserter(all));
    }
    return all;
}

/// The same, but what several runs say stands once.
Blocks forEachRun(const RunSet& set, Blocks (*blocksOf)(const Analysis&)) {
    std::vector<Blocks> byRun;
    byRun.reserve(set.runs.size());
    for (const ShownRun& run : set.runs) {
        byRun.push_back(withoutEmptyTables(blocksOf(run.analysis())));
    }
    return withSharedOnce(set, byRun);
}

Blocks identityBlocks(const Analysis& analysis) {
    std::vector<std::string> facts{std::string(keyOf(analysis.run.info.status)),
                                   formatCount(analysis.summary.steps.count, "step"),
                                   describeSetup(analysis.run)};
    std::erase(facts, "");
    return {plain(analysis.run.info.name + " (" + joined(facts, ", ") + ")")};
}

Blocks speedBlocks(const RunSet& set) {
    Blocks blocks;
    for (const ShownRun& run : set.runs) {
        blocks.emplace_back(plain((set.runs.size() > 1 ? run.name() : "Speed") + ": " +
                                  describeSpeed(run.analysis().summary)));
    }
    return blocks;
}

Blocks deviceBlocks(const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    Blocks blocks{rankTable(summary), deviceTable(summary)};
    if (summary.sawtooth) {
        blocks.insert(blocks.begin(), plain(describeSawtooth(*summary.sawtooth)));
    }
    return blocks;
}

Blocks gapBlocks(const RunSet& set) {
    if (set.runs.size() <= 2) {
        return set.comparisons.empty() ? Blocks() : Blocks{gapTable(set.comparisons.front())};
    }
    return forEachRun(set, [&](std::size_t run) -> Blocks {
        if (run == 0) {
            return {};
        }
        const Comparison& comparison = set.comparisons[run - 1];
        // The verdict of three runs has given the reasons.
        const std::string summary = set.runs.size() > 3 ? comparison.summary() + " " : "";
        const bool isClear = comparison.comparable() && comparison.verdict != Verdict::NoClearDifference;
        if (summary.empty() && !isClear) {
            return {gapTable(comparison)};
        }
        return {Paragraph{{{summary}, {isClear ? describeSpeedup(comparison) : "", Phrase::Style::Muted}}},
                gapTable(comparison)};
    });
}

/// Every setting, with a mark on those that differ between the runs.
TextTable markedSettingsTable(const Analyses& runs) {
    TextTable table = settingsTable(runs, false);
    const TextTable changed = settingsTable(runs, true);
    for (std::vector<std::string>& row : table.rows) {
        row.front() += std::ranges::count(changed.rows, row) > 0 ? " (changed)" : "";
    }
    return table;
}

Blocks expectationBlocks(const Analysis& analysis) {
    const SpeedJudgement& expected = analysis.expected;
    return {expected.speed ? plain(expected.speed->verdict) : aside(expected.whyUnknown)};
}

Blocks arithmeticBlocks(const Analysis& analysis) {
    return analysis.expected.speed ? expectedSpeedBlocks(*analysis.expected.speed)
                                   : expectationBlocks(analysis);
}

Blocks operatorBlocks(const Analysis& analysis) {
    const bool hasFloor = std::ranges::any_of(analysis.code.operators,
                                              [](const OperatorTime& row) { return row.floor.has_value(); });
    return hasFloor ? Blocks{operatorTable(analysis, maxCodeRows), aside(describeCoverage(analysis))}
                    : Blocks();
}

Blocks memoryBlocks(const RunSet& set) {
    Blocks blocks = forEachRun(
        set, [&](std::size_t run) -> Blocks { return {holderTable(set.runs[run].analysis(), maxCodeRows)}; });
    blocks.insert(blocks.begin(), memoryTable(set.analyses()));
    return blocks;
}

Blocks noteBlocks(const Analysis& analysis) {
    Blocks blocks;
    for (const Note& note : analysis.run.notes) {
        const std::string count = note.count > 1 ? " (" + formatCount(note.count) + " in all)" : "";
        blocks.emplace_back(Paragraph{{{"Note:", Phrase::Style::Strong}, {" " + note.text + count}}});
    }
    return blocks;
}

Blocks caveatBlocks(const Analysis& analysis) {
    Blocks blocks = noteBlocks(analysis);
    std::map<std::string, std::vector<std::string>> rulesByRemedy;
    for (const Abstention& abstention : analysis.abstentions) {
        std::ranges::replace(rulesByRemedy[abstention.remedy].emplace_back(abstention.id), '_', ' ');
    }
    for (const auto& [remedy, rules] : rulesByRemedy) {
        blocks.emplace_back(
            Paragraph{{{"Not checked: " + joined(rules, ", ") + ". "}, {remedy, Phrase::Style::Muted}}});
    }
    return blocks;
}

Blocks methodBlocks(const RunSet& set) {
    Blocks blocks;
    std::ranges::transform(reportMethod, std::back_inserter(blocks), plain);
    std::map<std::string, std::vector<std::string>> runsByBasis;
    for (const ShownRun& run : set.runs) {
        runsByBasis[run.analysis().summary.steps.basis].push_back(run.name());
    }
    for (const auto& [basis, names] : runsByBasis) {
        blocks.emplace_back(plain("Steps in the figures" +
                                  (runsByBasis.size() > 1 ? " of " + listed(names) : "") + ": " + basis +
                                  "."));
    }
    return blocks;
}

Section sectionOn(Topic topic, const RunSet& set, const FixJudge& judge) {
    const Analyses runs = set.analyses();
    switch (topic) {
    case Topic::Identity: return {"", forEachRun(set, identityBlocks)};
    case Topic::Verdict: return {"", verdictBlocks(set, judge)};
    case Topic::Speed: return {"", speedBlocks(set)};
    case Topic::Metrics: return {"Figures", {metricTable(runs)}};
    case Topic::Rows: return {"", {runRows(set, {})}};
    case Topic::Categories: return {kernelNoun(runs) + " categories", {categoryBars(set)}};
    case Topic::Phases: return {"Phases", {phaseTable(runs)}};
    case Topic::IdleTime: return {"Why the GPU was idle", {idleTable(runs)}};
    case Topic::Devices: return {"Ranks and devices", forEachRun(set, deviceBlocks)};
    case Topic::Gap: return {"Where the difference comes from", gapBlocks(set)};
    case Topic::Plan:
        return {"Plan", forEachRun(set, [&](std::size_t run) { return planBlocks(*runs[run]); })};
    case Topic::Findings:
    case Topic::BriefFindings:
        return {"Findings and fixes", forEachRun(set, [&](std::size_t run) {
                    return findingBlocks(set, run, topic == Topic::Findings);
                })};
    case Topic::MergedFindings: return {"Findings and fixes", mergedFindingBlocks(set)};
    case Topic::Expectation: return {"Expected speed", forEachRun(set, expectationBlocks)};
    case Topic::ExpectedSpeed: return {"Expected speed", forEachRun(set, arithmeticBlocks)};
    case Topic::Settings: return {"Settings as observed", {markedSettingsTable(runs)}};
    case Topic::ChangedSettings: return {"Observed settings that differ", {settingsTable(runs, true)}};
    case Topic::Kernels: return {"Top " + lowercase(kernelNoun(runs)) + "s", {topKernelTable(runs, 12)}};
    case Topic::Modules: return {"Longest modules", {moduleTable(runs, maxCodeRows)}};
    case Topic::Lines:
    case Topic::LinesWithSource:
        return {"Longest lines", {lineTable(runs, maxCodeRows, topic == Topic::LinesWithSource)}};
    case Topic::Operators: return {"Distance from the roofline", forEachRun(set, operatorBlocks)};
    case Topic::Memory: return {"Memory", memoryBlocks(set)};
    case Topic::Environment: return {"Environment", {environmentTable(runs)}};
    case Topic::Notes: return {"", forEachRun(set, noteBlocks)};
    case Topic::Caveats: return {"What was not measured", forEachRun(set, caveatBlocks)};
    case Topic::Method: return {"Method", methodBlocks(set)};
    }
    return {};
}

} // namespace

std::vector<Block> expectedSpeedBlocks(const ExpectedSpeed& speed) {
    Blocks blocks{plain(speed.verdict)};
    std::ranges::transform(speed.arithmetic, std::back_inserter(blocks), aside);
    blocks.insert(blocks.end(), {aside("Basis of the range: " + speed.basis), alternativesTable(speed)});
    return withoutEmptyTables(std::move(blocks));
}

Document buildDocument(const RunSet& set, std::span<const Topic> outline, const FixJudge& judge) {
    Document document;
    for (const Topic topic : outline) {
        Section section = sectionOn(topic, set, judge);
        section.blocks = withoutEmptyTables(std::move(section.blocks));
        if (!section.blocks.empty()) {
            document.push_back(std::move(section));
        }
    }
    return document;
}

} // namespace stepscope
