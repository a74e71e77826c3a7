#include "core/analysis/code_matches.h"

#include "core/base/text.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace stepscope {
namespace {

template <typename Row, typename KeyOf>
std::vector<CodeMatch<Row>> matchRows(const std::vector<const Analysis*>& runs,
                                      std::vector<Row> CodeTimes::*rowsOf, double Row::*time,
                                      const KeyOf& keyOf) {
    std::map<std::string, CodeMatch<Row>> byKey;
    for (std::size_t index = 0; index < runs.size(); ++index) {
        // Equal lines in one function are told apart by their order of time.
        std::map<std::string, int> repeats;
        for (const Row& row : runs[index]->code.*rowsOf) {
            const std::string key = keyOf(runs[index]->run, row);
            CodeMatch<Row>& match = byKey[key + "\n" + std::to_string(repeats[key]++)];
            match.rows.resize(runs.size());
            match.rows[index] = &row;
        }
    }
    std::vector<CodeMatch<Row>> matches;
    matches.reserve(byKey.size());
    for (auto& [key, match] : byKey) {
        matches.push_back(std::move(match));
    }
    std::ranges::stable_sort(matches, std::greater<>(), [time](const CodeMatch<Row>& match) {
        double longest = 0;
        for (const Row* row : match.rows) {
            longest = std::max(longest, row != nullptr ? row->*time : 0);
        }
        return longest;
    });
    return matches;
}

/// The factor by which most of the code that both runs have changed, as on a slower machine.
double commonFactor(const std::vector<CodeChange>& all) {
    std::multimap<double, double> weights;
    double half = 0;
    for (const CodeChange& change : all) {
        if (change.before > 0 && change.after > 0) {
            weights.emplace(change.after / change.before, std::min(change.before, change.after));
            half += std::min(change.before, change.after) / 2;
        }
    }
    for (const auto& [factor, weight] : weights) {
        half -= weight;
        if (half <= 0) {
            return factor;
        }
    }
    return 1;
}

std::vector<CodeChange> standingOut(std::vector<CodeChange> all, double factor, double step) {
    const auto sizeOf = [](const CodeChange& change) { return std::abs(change.after - change.before); };
    std::erase_if(all, [&](const CodeChange& change) {
        const double expected = factor * change.before;
        return std::min(sizeOf(change), std::abs(change.after - expected)) < step / 20 ||
               std::max(change.after, expected) < 1.5 * std::min(change.after, expected);
    });
    std::ranges::stable_sort(all, std::greater<>(), sizeOf);
    return all;
}

} // namespace

std::string sourceOf(const Run& run, const SourceLine& line) {
    const auto found = run.code.source.find({line.file, line.line});
    return found == run.code.source.end() ? "" : std::string(trimmed(found->second));
}

std::vector<CodeMatch<ModuleTime>> matchModules(const std::vector<const Analysis*>& runs) {
    return matchRows(runs, &CodeTimes::modules, &ModuleTime::own,
                     [](const Run& /*run*/, const ModuleTime& module) { return module.info.path; });
}

std::vector<CodeMatch<LineTime>> matchLines(const std::vector<const Analysis*>& runs) {
    const bool byText = std::ranges::all_of(runs, [](const Analysis* each) {
        return each->code.lines.empty() || !each->run.code.source.empty();
    });
    // Source is kept only around hot lines, but a line that is cold in one run may have it in another.
    std::map<std::pair<std::string, int>, std::string> anyText;
    const auto nameOf = [](const SourceLine& line) {
        return std::filesystem::path(line.file).filename().string();
    };
    for (const Analysis* each : runs) {
        for (const auto& [line, text] : each->run.code.source) {
            anyText.try_emplace({nameOf({line.first}), line.second}, trimmed(text));
        }
    }
    const auto keyOf = [&](const Run& run, const SourceLine& line) {
        const std::string own = sourceOf(run, line);
        const std::string& text = own.empty() ? anyText[{nameOf(line), line.line}] : own;
        return line.function + "\n" + (byText && !text.empty() ? text : fileAndLine(line));
    };
    return matchRows(runs, &CodeTimes::lines, &LineTime::time, [&](const Run& run, const LineTime& line) {
        return keyOf(run, line.place.line) + "\n" + keyOf(run, line.place.library);
    });
}

CodeChanges changedCode(const Analysis& baseline, const Analysis& run) {
    const double step = std::max(baseline.summary.steps.mean, run.summary.steps.mean).value_or(0);
    const auto bothHave = [&](std::optional<double> CodeTimes::*share) {
        return baseline.code.*share > 0 && run.code.*share > 0;
    };
    CodeChanges changes;
    if (bothHave(&CodeTimes::passesOnModules)) {
        for (const CodeMatch<ModuleTime>& match : matchModules({&baseline, &run})) {
            const auto timeIn = [&](std::size_t index) {
                return match.rows[index] != nullptr ? match.rows[index]->own : 0;
            };
            changes.modules.push_back({{match.latest().info.path}, timeIn(0), timeIn(1)});
        }
    }
    // Phase by phase, so that a long line whose backward pass alone changed does not set the common factor.
    std::vector<CodeChange> linePhases;
    if (bothHave(&CodeTimes::passesOnLines)) {
        for (const CodeMatch<LineTime>& match : matchLines({&baseline, &run})) {
            const auto timeIn = [&](std::size_t index) {
                return match.rows[index] != nullptr ? match.rows[index]->time : 0;
            };
            changes.lines.push_back({match.latest().place, timeIn(0), timeIn(1)});
            if (match.rows[0] != nullptr && match.rows[1] != nullptr) {
                std::ranges::transform(allOf<Phase>(), std::back_inserter(linePhases), [&](Phase phase) {
                    return CodeChange{{}, match.rows[0]->phases[phase], match.rows[1]->phases[phase]};
                });
            }
        }
    }
    return {standingOut(changes.modules, commonFactor(changes.modules), step),
            standingOut(changes.lines, commonFactor(linePhases), step)};
}

} // namespace stepscope
