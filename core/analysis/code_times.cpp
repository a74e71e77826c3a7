#include "core/analysis/code_times.h"

#include "core/analysis/cost_scaling.h"
#include "core/analysis/line_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace stepscope {
namespace {

bool isInPasses(const CodeCost& cost) {
    return cost.phase == Phase::Forward || cost.phase == Phase::Backward;
}

constexpr std::size_t noParent = std::string::npos;

/// Each module that took time, followed by its children, longest first.
std::vector<ModuleTime> inTreeOrder(const std::vector<ModuleTime>& all,
                                    const std::vector<std::size_t>& parents) {
    std::map<std::size_t, std::vector<std::size_t>> children;
    for (std::size_t index = 0; index < all.size(); ++index) {
        if (all[index].total() > 0) {
            children[parents[index]].push_back(index);
        }
    }
    std::vector<ModuleTime> ordered;
    for (std::vector<std::size_t> pending{noParent}; !pending.empty();) {
        const std::size_t next = pending.back();
        pending.pop_back();
        if (next != noParent) {
            ordered.push_back(all[next]);
        }
        std::ranges::stable_sort(children[next], {}, [&](std::size_t child) { return all[child].total(); });
        std::ranges::copy(children[next], std::back_inserter(pending));
    }
    return ordered;
}

std::vector<ModuleTime> moduleTimes(const CodeProfile& code, const std::vector<CostTime>& times) {
    constexpr int maxDepth = 100;
    std::vector<ModuleTime> all;
    std::vector<std::size_t> parents;
    std::map<std::string_view, std::size_t> indexes;
    for (const ModuleInfo& module : code.modules) {
        const auto parent = indexes.find(module.parent);
        const bool isTop = parent == indexes.end() || all[parent->second].depth >= maxDepth;
        if (!module.path.empty() && indexes.try_emplace(module.path, all.size()).second) {
            parents.push_back(isTop ? noParent : parent->second);
            all.push_back({module, isTop ? 0 : all[parent->second].depth + 1});
        }
    }
    for (std::size_t index = 0; index < code.costs.size(); ++index) {
        const CodeCost& cost = code.costs[index];
        const auto module = indexes.find(code.places[cost.place].module);
        if (module != indexes.end() && isInPasses(cost)) {
            const auto pass = cost.phase == Phase::Forward
                                  ? &ModuleTime::forward
                                  : (cost.recomputed ? &ModuleTime::recomputation : &ModuleTime::backward);
            all[module->second].own += times[index].total();
            for (std::size_t holder = module->second; holder != noParent; holder = parents[holder]) {
                all[holder].*pass += times[index].total();
            }
        }
    }
    return inTreeOrder(all, parents);
}

std::optional<double> plus(std::optional<double> sum, std::optional<double> each, double calls) {
    return each ? std::optional(sum.value_or(0) + *each * calls) : sum;
}

} // namespace

std::vector<CodePlace> CodeTimes::longestIn(const std::vector<Phase>& phases) const {
    constexpr std::size_t maxPlaces = 3;
    std::multimap<double, const LineTime*, std::greater<>> byTime;
    for (const LineTime& line : lines) {
        double time = 0;
        for (const Phase phase : phases) {
            time += line.phases[phase];
        }
        byTime.emplace(time, &line);
    }
    std::vector<CodePlace> places;
    for (const auto& [time, line] : byTime) {
        if (time > byTime.begin()->first / 5 && places.size() < maxPlaces) {
            places.push_back(line->place);
        }
    }
    return places;
}

CodeTimes placeTime(const Run& run, const Summary& summary) {
    if (!summary.exposedPhases) {
        return {};
    }
    CodeTimes times{.costs = scaleToCleanSteps(run, summary), .roofline = rooflineOf(run)};
    times.lines = lineTimes(run, summary, times.costs);
    times.modules = moduleTimes(run.code, times.costs);
    times.operators = operatorsIn(run, times, "");
    double placed = 0;
    double onModules = 0;
    double onLines = 0;
    for (std::size_t index = 0; index < times.costs.size(); ++index) {
        const CodePlace& place = run.code.places[run.code.costs[index].place];
        const double time = isInPasses(run.code.costs[index]) ? times.costs[index].total() : 0;
        placed += time;
        onModules += place.module.empty() ? 0 : time;
        onLines += place.line.file.empty() ? 0 : time;
    }
    const PhaseSeconds& exposed = *summary.exposedPhases;
    if (const double passes = std::max(placed, exposed[Phase::Forward] + exposed[Phase::Backward]);
        placed > 0) {
        times.passesOnModules = onModules / passes;
        times.passesOnLines = onLines / passes;
    }
    return times;
}

std::vector<OperatorTime> operatorsIn(const Run& run, const CodeTimes& times, const std::string& module) {
    const std::vector<std::string> within = modulesWithin(times, module);
    const std::set<std::string_view> wanted(within.begin(), within.end());
    const bool onDevice = !run.gpuActivity.empty();
    std::map<std::pair<std::string_view, std::string_view>, OperatorTime> rows;
    for (std::size_t index = 0; index < times.costs.size(); ++index) {
        const CodeCost& cost = run.code.costs[index];
        const double time = onDevice ? times.costs[index].device : times.costs[index].host;
        if (!cost.name.empty() && time > 0 &&
            (module.empty() || wanted.contains(run.code.places[cost.place].module))) {
            OperatorTime& row =
                rows.try_emplace({cost.name, cost.shapes}, OperatorTime{cost.name, cost.shapes})
                    .first->second;
            row.count += cost.calls;
            row.time += time;
            row.flops = plus(row.flops, cost.flops, cost.calls);
            row.bytes = plus(row.bytes, cost.bytes, cost.calls);
            row.floor = plus(row.floor, times.roofline.floorOf(cost), cost.calls);
        }
    }
    std::vector<OperatorTime> operators;
    for (auto& [key, row] : rows) {
        // A measured rate is a little uncertain itself.
        row.floor =
            row.floor > 0 && row.floor <= 1.25 * row.time ? std::min(row.floor, {row.time}) : std::nullopt;
        operators.push_back(std::move(row));
    }
    std::ranges::stable_sort(operators, std::greater<>(), &OperatorTime::time);
    return operators;
}

std::vector<std::string> modulesWithin(const CodeTimes& times, const std::string& path) {
    std::vector<std::string> paths;
    const auto first =
        std::ranges::find(times.modules, path, [](const ModuleTime& module) { return module.info.path; });
    for (auto module = first;
         module != times.modules.end() && (module == first || module->depth > first->depth); ++module) {
        paths.push_back(module->info.path);
    }
    return paths;
}

std::string fileAndLine(const SourceLine& line) {
    return fmt::format("{}:{}", std::filesystem::path(line.file).filename().string(), line.line);
}

std::string describePlace(const CodePlace& place) {
    if (place.line.file.empty()) {
        return place.module;
    }
    std::string text = fileAndLine(place.line);
    if (!place.line.function.empty() && !place.line.function.starts_with('<')) {
        text += " in " + place.line.function + "()";
    }
    if (!place.library.file.empty()) {
        return text + ", at " + fileAndLine(place.library);
    }
    return place.library.function.empty() ? text : text + " (" + place.library.function + ")";
}

} // namespace stepscope
