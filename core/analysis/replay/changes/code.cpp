#include "core/analysis/cost_scaling.h"
#include "core/analysis/replay/changes.h"

#include <fmt/format.h>

namespace stepscope::changes {

void costs(Scenario& scenario, const std::map<std::size_t, double>& shares) {
    scenario.changeCode([&](Activity& activity) {
        const auto share =
            activity.cost < 0 ? shares.end() : shares.find(static_cast<std::size_t>(activity.cost));
        if (share != shares.end()) {
            activity.shorten(share->second);
            activity.kind =
                activity.kind == TaskKind::Wait && share->second == 0 ? TaskKind::Work : activity.kind;
        }
    });
}

void module(Scenario& scenario, const std::string& path, double share) {
    scenario.requireOperators("A module's time");
    const std::vector<std::string> paths = modulesWithin(scenario.code, path);
    if (paths.empty()) {
        throw Unpredictable("The run has no module '" + path + "'. stepscope show --json lists them.");
    }
    const CodeProfile& code = scenario.run.code;
    std::map<std::size_t, double> shares;
    for (std::size_t index = 0; index < code.costs.size(); ++index) {
        if (std::ranges::count(paths, code.places[code.costs[index].place].module) > 0) {
            shares[index] = share;
        }
    }
    costs(scenario, shares);
}

void line(Scenario& scenario, const std::string& file, int number, double share) {
    const auto isIt = [&](const std::string& path, int other) {
        return other == number && (path == file || path.ends_with("/" + file));
    };
    // Outside the passes, stack samples place the host's time, as they do for the run's lines.
    bool isSeen = false;
    EnumArray<Phase, int> sampled;
    for (const Phase phase : allOf<Phase>()) {
        double all = 0;
        double own = 0;
        for (const SourceSample* site : samplesThatPlace(scenario.run, phase)) {
            all += toSeconds(site->time);
            own += isIt(site->file, site->line) ? toSeconds(site->time) : 0;
        }
        sampled[phase] = all > 0 ? 1 : 0;
        scenario.scaleHostWork(phase, all > 0 ? 1 - (1 - share) * own / all : 1);
        isSeen = isSeen || own > 0;
    }
    scenario.changeCode([&](Activity& activity) {
        const CodeCost* cost = scenario.costOf(activity);
        const CodePlace* place = cost == nullptr ? nullptr : &scenario.run.code.places[cost->place];
        if (place == nullptr ||
            !(isIt(place->line.file, place->line.line) || isIt(place->library.file, place->library.line))) {
            return;
        }
        isSeen = true;
        activity.shorten(activity.kind == TaskKind::Work && sampled[activity.phase] > 0 ? 1 : share);
        activity.kind = activity.kind == TaskKind::Wait && share == 0 ? TaskKind::Work : activity.kind;
    });
    if (!isSeen) {
        throw Unpredictable(
            fmt::format("The run has no time at {}:{}. stepscope show lists its lines.", file, number));
    }
}

} // namespace stepscope::changes
