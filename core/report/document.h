#pragma once

#include "core/report/run_rows.h"

#include <functional>

// What a report says. The terminal, Markdown, the PDF and the overview only lay it out.
namespace stepscope {

/// Plain text, in which backticks mark code.
struct Phrase {
    enum class Style { Plain, Strong, Muted, Bad, RunDot };

    std::string text;
    Style style = Style::Plain;
    int colour = 0; ///< The run's colour, for a RunDot. Text output has no dots.
};

struct Paragraph {
    enum class Role { Body, Title, Verdict, Subheading, Footnote };

    std::vector<Phrase> phrases;
    Role role = Role::Body;
};

struct FindingEntry {
    std::size_t run = 0;
    std::size_t index = 0;
    const Finding* finding = nullptr; ///< In the RunSet, which must outlive this.
    bool isLead = false;              ///< One line beside the verdict.
    std::vector<Phrase> owner;
    std::string summary; ///< Empty where the verdict has said it.
    std::vector<std::pair<std::string, std::string>> details;
    std::vector<std::pair<std::size_t, std::size_t>>
        alsoIn; ///< The run and index of each that it stands for too.
};

using Block = std::variant<Paragraph, TextTable, FindingEntry, BarData, RunRows>;

enum class Topic {
    Identity,
    Verdict,
    Speed,
    Metrics,
    Rows,
    Categories,
    Phases,
    IdleTime,
    Devices,
    Gap,
    Plan,
    Findings,
    BriefFindings,
    MergedFindings,
    Expectation,
    ExpectedSpeed,
    Settings,
    ChangedSettings,
    Kernels,
    Modules,
    Lines,
    LinesWithSource,
    Operators,
    Memory,
    Environment,
    Notes,
    Caveats,
    Method
};

struct Section {
    std::string title; ///< Empty where its blocks speak for themselves.
    std::vector<Block> blocks;
};

/// Without empty sections.
using Document = std::vector<Section>;

inline constexpr std::array summaryOutline{Topic::Identity, Topic::Verdict, Topic::Speed,
                                           Topic::BriefFindings, Topic::Notes};
inline constexpr std::array runOutline{
    Topic::Identity,        Topic::Verdict,     Topic::Speed,     Topic::Plan,     Topic::Findings,
    Topic::Metrics,         Topic::Expectation, Topic::Phases,    Topic::IdleTime, Topic::Devices,
    Topic::LinesWithSource, Topic::Modules,     Topic::Operators, Topic::Memory,   Topic::Settings,
    Topic::Kernels,         Topic::Caveats};
inline constexpr std::array comparisonOutline{
    Topic::Verdict,  Topic::Speed, Topic::ChangedSettings, Topic::Gap,        Topic::Phases,
    Topic::IdleTime, Topic::Lines, Topic::Modules,         Topic::Categories, Topic::BriefFindings};
inline constexpr std::array postOutline{
    Topic::Verdict, Topic::Gap,     Topic::Plan,     Topic::Findings,    Topic::Expectation,
    Topic::Metrics, Topic::Phases,  Topic::IdleTime, Topic::Devices,     Topic::Lines,
    Topic::Modules, Topic::Kernels, Topic::Settings, Topic::Environment, Topic::Notes};

/// How a fix turned out, where the second run is the first with that fix; else empty.
using FixJudge = std::function<std::string(const Analysis& before, const Analysis& after)>;

Document buildDocument(const RunSet& set, std::span<const Topic> outline, const FixJudge& judge = {});

/// The verdict, its arithmetic and the alternatives.
std::vector<Block> expectedSpeedBlocks(const ExpectedSpeed& speed);

} // namespace stepscope
