#include "core/report/code_tables.h"

#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

constexpr double minShareOfRow = 0.01;

template <typename Row, typename LabelOf>
TextTable timesOfRuns(const std::string& corner, const Analyses& runs,
                      const std::vector<CodeMatch<Row>>& matches, std::size_t limit, double Row::*time,
                      std::vector<Row> CodeTimes::*all, const LabelOf& labelOf) {
    TextTable table = tableOfRuns(corner, runs, true);
    for (const CodeMatch<Row>& match : std::span(matches).first(std::min(limit, matches.size()))) {
        std::vector<std::string> row{labelOf(match.latest())};
        bool isVisible = false;
        for (std::size_t index = 0; index < runs.size(); ++index) {
            const Row* own = match.rows[index];
            const double baseline = match.rows.front() != nullptr ? match.rows.front()->*time : 0;
            if (own != nullptr) {
                const bool isCompared = index > 0 && !(runs.front()->code.*all).empty();
                row.push_back(
                    durationWithChange(own->*time, isCompared ? std::optional(baseline) : std::nullopt));
                isVisible =
                    isVisible || own->*time > minShareOfRow * runs[index]->summary.steps.mean.value_or(0);
            } else {
                row.emplace_back((runs[index]->code.*all).empty() ? notMeasured : "not seen");
            }
        }
        if (isVisible) {
            table.rows.push_back(std::move(row));
        }
    }
    return table;
}

std::string moduleLabel(const ModuleTime& module) {
    const ModuleInfo& info = module.info;
    const std::string repeats = info.instances > 1 ? fmt::format("{} x ", info.instances) : "";
    return info.path.ends_with(info.className) && repeats.empty()
               ? info.path
               : fmt::format("{} ({}{})", info.path, repeats, info.className);
}

std::string lineLabel(const LineTime& line) {
    return describePlace(line.place) + (line.inWorker ? ", in a loader worker" : "");
}

} // namespace

TextTable moduleTable(const Analyses& runs, std::size_t limit) {
    if (runs.size() > 1) {
        return timesOfRuns("Without its children, a step", runs, matchModules(runs), limit, &ModuleTime::own,
                           &CodeTimes::modules, moduleLabel);
    }
    const std::vector<ModuleTime>& modules = runs.front()->code.modules;
    const double step = runs.front()->summary.steps.mean.value_or(0);
    const bool recomputes =
        std::ranges::any_of(modules, [](const ModuleTime& module) { return module.recomputation > 0; });
    TextTable table{{"With its children, a step", "Forward", "Backward", "Share"}};
    if (recomputes) {
        table.header.insert(table.header.end() - 1, "Recomputed");
    }
    // A container that does next to nothing itself would only repeat its children.
    std::vector<const ModuleTime*> longest;
    for (const CodeMatch<ModuleTime>& match : matchModules(runs)) {
        if (longest.size() < limit && match.latest().own > minShareOfRow * step) {
            longest.push_back(&match.latest());
        }
    }
    std::ranges::stable_sort(longest, std::greater(), &ModuleTime::total);
    for (const ModuleTime* module : longest) {
        auto& row = table.rows.emplace_back(std::vector{moduleLabel(*module), formatDuration(module->forward),
                                                        formatDuration(module->backward),
                                                        formatPercent(module->total() / step)});
        if (recomputes) {
            row.insert(row.end() - 1, formatDuration(module->recomputation));
        }
    }
    return table;
}

TextTable lineTable(const Analyses& runs, std::size_t limit, bool withSource) {
    if (runs.size() > 1) {
        return timesOfRuns("Line, a step", runs, matchLines(runs), limit, &LineTime::time, &CodeTimes::lines,
                           lineLabel);
    }
    const Analysis& run = *runs.front();
    const double step = run.summary.steps.mean.value_or(0);
    TextTable table{{"Line, a step", "Time", "Share"}};
    for (const LineTime& line : std::span(run.code.lines).first(std::min(limit, run.code.lines.size()))) {
        if (line.time > minShareOfRow * step) {
            table.rows.push_back(
                {lineLabel(line), formatDuration(line.time), formatPercent(line.time / step)});
            const std::string beneath = sourceOf(run.run, line.place.library);
            if (const std::string text = beneath.empty() ? sourceOf(run.run, line.place.line) : beneath;
                withSource && !text.empty()) {
                table.rows.push_back({"    " + shortened(text, 66), "", ""});
            }
        }
    }
    return table;
}

TextTable operatorTable(const Analysis& run, std::size_t limit) {
    TextTable table{{"Operator, a step", "Calls", "Time", "Roofline allows", "Distance"}};
    for (const OperatorTime& row :
         std::span(run.code.operators).first(std::min(limit, run.code.operators.size()))) {
        table.rows.push_back({shortened(row.name + " " + row.shapes, 56),
                              row.count == std::round(row.count) ? formatCount(std::llround(row.count))
                                                                 : formatNumber(row.count),
                              formatDuration(row.time), row.floor ? formatDuration(*row.floor) : "unknown",
                              row.floor ? formatNumber(row.time / *row.floor) + "x" : ""});
    }
    return table;
}

std::string describeCoverage(const Analysis& run) {
    double all = 0;
    double bounded = 0;
    for (const OperatorTime& row : run.code.operators) {
        all += row.time;
        bounded += row.floor ? row.time : 0;
    }
    return all > 0 ? fmt::format("{:.0f}% of the passes' time is placed on a module and {:.0f}% on a line. "
                                 "The roofline is known for {:.0f}% of the operators' time.",
                                 100 * run.code.passesOnModules.value_or(0),
                                 100 * run.code.passesOnLines.value_or(0), 100 * bounded / all)
                   : "";
}

} // namespace stepscope
