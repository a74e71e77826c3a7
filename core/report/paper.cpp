#include "core/report/paper.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/report/metrics.h"
#include "core/report/shared_text.h"

namespace stepscope {
namespace {

struct Term {
    std::string sign; ///< What gives its use away, in lower case.
    std::string name;
    std::string meaning;
};

std::vector<Term> glossary(const Analysis& any) {
    std::vector<Term> terms{
        {"95% interval", "95% interval", "The range that the noise of these steps leaves open."},
        {"s/it", "s/it", "Seconds per iteration: the mean time of one optimizer update."},
        {"kernel", "Kernel", "One function that runs on the GPU."},
        {"operator time", "Operator", "One of PyTorch's functions; a run on a CPU is measured by these."},
        {"nvml", "NVML", "NVIDIA's sampled counters, which nvidia-smi shows."},
        {"host", "Host", "The CPU, which loads data and launches the GPU's work."},
        {"launch overhead", "Launch overhead",
         "The GPU finishes its work faster than the host launches more."},
        {"rank", "Rank", "One process of a distributed run."},
        {"collective", "Collective", "An exchange between GPUs, such as an all-reduce."},
        {"exposed communication", "Exposed communication", "Collectives with no compute beside them."},
        {"roofline", "Roofline", "The least time that an operator's arithmetic and memory traffic allow."},
        {"floor", "Floor", "The step's arithmetic at the device's peak rate, which no run can beat."},
    };
    for (const Metric& metric : metricsOf(any)) {
        if (metric.label == "GPU busy" || metric.label == "CPU use" || metric.label == "MFU") {
            terms.push_back({lowercase(metric.label), metric.label,
                             metric.definition.substr(0, metric.definition.find(". ")) +
                                 (contains(metric.definition, ". ") ? "." : "")});
        }
    }
    return terms;
}

Paragraph footnote(std::vector<Phrase> phrases) {
    return {std::move(phrases), Paragraph::Role::Footnote};
}

/// Ends each section with the terms that it is the first to use, and takes those out of `terms`.
void explainTerms(Document& document, std::vector<Term>& terms) {
    for (Section& section : document) {
        std::string words;
        for (const Block& block : section.blocks) {
            words += lowercase(wordsOf(block));
        }
        std::vector<Phrase> phrases;
        std::erase_if(terms, [&](const Term& term) {
            const bool used = contains(words, term.sign);
            if (used) {
                phrases.insert(phrases.end(),
                               {{term.name + ":", Phrase::Style::Strong}, {" " + term.meaning + " "}});
            }
            return used;
        });
        if (!phrases.empty()) {
            section.blocks.emplace_back(footnote(std::move(phrases)));
        }
    }
}

void keepFirstSettings(Section& changed) {
    constexpr std::size_t limit = 6;
    auto& rows = std::get<TextTable>(changed.blocks.front()).rows;
    if (rows.size() > limit) {
        const std::string more = formatCount(std::ssize(rows) - std::int64_t{limit});
        rows.resize(limit);
        changed.blocks.emplace_back(footnote({{"\"Settings as observed\" marks " + more + " more."}}));
    }
}

/// The findings that have no room on the first page.
Section takeLaterFindings(Section& findings, std::size_t runs) {
    const auto leading = std::min<std::ptrdiff_t>(runs > 4 ? 2 : 3, std::ssize(findings.blocks));
    Section later{"More findings", {findings.blocks.begin() + leading, findings.blocks.end()}};
    findings.blocks.resize(static_cast<std::size_t>(leading));
    return later;
}

std::vector<Block> fullNameBlocks(const RunSet& set) {
    std::vector<Block> blocks;
    for (const ShownRun& run : set.runs) {
        if (run.label != run.name()) {
            blocks.emplace_back(footnote({{"", Phrase::Style::RunDot, run.colour},
                                          {run.label, Phrase::Style::Strong},
                                          {" is " + run.name()}}));
        }
    }
    return blocks;
}

} // namespace

PaperReport paperReport(const RunSet& set, const FixJudge& judge) {
    const auto on = [&](const std::vector<Topic>& outline) {
        return withShortNames(buildDocument(set, outline, judge), set);
    };
    PaperReport report{
        on(set.runs.size() == 1
               ? std::vector{Topic::Verdict, Topic::Rows, Topic::Plan, Topic::MergedFindings}
               : std::vector{Topic::Verdict, Topic::ChangedSettings, Topic::Rows, Topic::MergedFindings}),
        on({Topic::Gap, Topic::Metrics, Topic::Phases, Topic::IdleTime, Topic::Lines, Topic::Modules,
            Topic::Operators, Topic::Memory, Topic::Categories, Topic::Kernels, Topic::Devices,
            Topic::ExpectedSpeed, Topic::Settings, Topic::Environment, Topic::Method, Topic::Caveats})};
    for (Section& section : report.firstPage) {
        if (std::holds_alternative<TextTable>(section.blocks.front()) && !section.title.empty()) {
            keepFirstSettings(section);
        }
    }
    report.rest.insert(report.rest.begin(), takeLaterFindings(report.firstPage.back(), set.runs.size()));
    if (set.runs.size() > 1) {
        std::ranges::move(on({Topic::Plan}), std::inserter(report.rest, report.rest.begin() + 1));
    }
    report.rest.push_back({"Full names", fullNameBlocks(set)});
    std::erase_if(report.rest, [](const Section& section) { return section.blocks.empty(); });
    std::vector<Term> terms = glossary(set.runs.front().analysis());
    explainTerms(report.firstPage, terms);
    explainTerms(report.rest, terms);
    return report;
}

} // namespace stepscope
