#include "core/analysis/replay/scenario.h"
#include "core/analysis/settings.h"
#include "core/base/statistics.h"

namespace stepscope {

void Scenario::forEach(const std::function<void(Activity&)>& change) {
    for (Activities& activities : model.ranks) {
        std::ranges::for_each(activities, std::cref(change));
    }
}

void Scenario::changeCode(const std::function<void(Activity&)>& change) {
    std::array<PhaseSeconds, 3> before;
    std::array<PhaseSeconds, 3> after;
    for (Activity& activity : model.ranks.front()) {
        if (!activity.isCollective()) {
            const auto kind = static_cast<std::size_t>(activity.kind);
            before.at(kind)[activity.phase] += activity.time;
            change(activity);
            after.at(kind)[activity.phase] += activity.time;
        }
    }
    for (Activities& activities : std::span(model.ranks).subspan(1)) {
        for (Activity& activity : activities) {
            const auto kind = static_cast<std::size_t>(activity.kind);
            if (const double was = before.at(kind)[activity.phase]; was > 0 && !activity.isCollective()) {
                activity.time *= after.at(kind)[activity.phase] / was;
            }
        }
    }
}

void Scenario::scalePhase(Phase phase, double share) {
    scaleHostWork(phase, share);
    forEach([&](Activity& activity) {
        if (activity.phase == phase && activity.kind == TaskKind::Kernel) {
            activity.shorten(share);
        } else if (activity.phase == phase && activity.kind == TaskKind::Wait && share == 0) {
            activity = {.phase = phase};
        }
    });
}

void Scenario::scaleHostWork(Phase phase, double share) {
    if (share == 1) {
        return;
    }
    for (Activities& activities : model.ranks) {
        for (Activity& activity : activities) {
            if (activity.phase == phase && activity.kind != TaskKind::Kernel) {
                activity.time *= share;
            }
        }
    }
    model.pauses[phase] *= share;
    if (phase == Phase::Data) {
        model.feedInterval *= share;
        model.loaderCpu *= share;
    }
}

void Scenario::scaleCompute(double share) {
    forEach([&](Activity& activity) {
        if (model.computes(activity) && (activity.isInPasses() || activity.phase == Phase::Optimizer)) {
            activity.time *= share;
        }
    });
}

double Scenario::timeOf(const std::function<bool(const Activity&)>& counts) const {
    double time = 0;
    for (const Activity& activity : model.ranks.front()) {
        time += counts(activity) ? activity.time : 0;
    }
    return time / model.steps;
}

double Scenario::hostWorkIn(Phase phase) const {
    double most = 0;
    for (const Activities& activities : model.ranks) {
        double time = 0;
        for (const Activity& activity : activities) {
            time += activity.phase == phase && activity.kind != TaskKind::Kernel ? activity.time : 0;
        }
        most = std::max(most, time);
    }
    return most / model.steps + model.pauses[phase];
}

double Scenario::minCallTime() const {
    std::vector<double> times;
    // One step's calls are like the others'.
    const Activities& all = fitted.model.ranks.front();
    const double steps = model.detail == Detail::Kernels ? fitted.model.steps : 1;
    for (const Activity& activity :
         std::span(all).first(static_cast<std::size_t>(static_cast<double>(all.size()) / steps))) {
        const CodeCost* cost = costOf(activity);
        if (model.detail == Detail::Kernels && model.computes(activity) && activity.time > 0) {
            times.push_back(activity.time);
        } else if (model.computesOnHost && cost != nullptr && cost->calls > 0 && activity.bytes > 0) {
            times.push_back(activity.time / cost->calls);
        }
    }
    // A step of nothing but large calls does not show it.
    return std::min(quantileOf(std::move(times), 0.02), model.computesOnHost ? 20e-6 : 5e-6);
}

void Scenario::requireOperators(const std::string& what) const {
    if (code.operators.empty() || (model.detail != Detail::Kernels && model.detail != Detail::Operators)) {
        throw Unpredictable(what + " needs the step's operators. Record with --kernels window.");
    }
}

double Scenario::observed(SettingKey key) const {
    const double value = run.observedNumber(key).value_or(0);
    if (value <= 0) {
        throw Unpredictable("The run does not show its " + settingNoun(keyOf(key)) + ".");
    }
    return value;
}

Edit inTurn(std::vector<Edit> edits) {
    return [all = std::move(edits)](Scenario& scenario) {
        for (const Edit& edit : all) {
            edit(scenario);
        }
    };
}

Edit orElse(Edit edit, Edit fallback) {
    return [first = std::move(edit), other = std::move(fallback)](Scenario& scenario) {
        const StepModel before = scenario.model;
        try {
            first(scenario);
        } catch (const Unpredictable&) {
            scenario.model = before;
            other(scenario);
        }
    };
}

} // namespace stepscope
