#include "core/analysis/replay/changes.h"
#include "core/base/statistics.h"

namespace stepscope::changes {
namespace {

double rankCountOf(const Run& run) {
    return std::max<double>(run.observedNumber(SettingKey::WorldSize).value_or(1), run.info.ranks);
}

void requireRanks(const Scenario& scenario) {
    if (rankCountOf(scenario.run) < 2) {
        throw Unpredictable("The run has one rank.");
    }
}

} // namespace

void communication(Scenario& scenario, double share) {
    scenario.forEach([&](Activity& activity) {
        const bool onHost = scenario.model.computesOnHost && activity.category == KernelCategory::Collective;
        activity.shorten(activity.isCollective() || onHost ? share : 1);
    });
}

void noSync(Scenario& scenario) {
    requireRanks(scenario);
    const double reductions = scenario.run.factNumber(FactKey::GradientReductionsPerStep).value_or(0);
    if (reductions < 1) {
        throw Unpredictable("The run does not show how often it reduces its gradients.");
    }
    if (scenario.model.detail == Detail::Kernels) {
        // Those of the last micro-batch stay.
        for (Activities& activities : scenario.model.ranks) {
            const auto reduces = [](const Activity& each) {
                return each.isCollective() && each.phase == Phase::Backward;
            };
            const double inStep =
                static_cast<double>(std::ranges::count_if(activities, reduces)) / scenario.model.steps;
            double index = 0;
            for (Activity& activity : activities) {
                activity.shorten(reduces(activity) &&
                                         std::fmod(index++, inStep) + 0.5 < inStep * (1 - 1 / reductions)
                                     ? 0
                                     : 1);
            }
        }
        return;
    }
    communication(scenario, 1 / reductions);
    if (scenario.model.computesOnHost) {
        // DDP's copies use the cores too. A backward pass alone takes about twice the forward pass.
        const double passes = scenario.run.observedOn(SettingKey::GradCheckpointing) ? 3 : 2;
        const double backward = scenario.hostWorkIn(Phase::Backward);
        const double alone = scenario.hostWorkIn(Phase::Forward) * passes * scenario.pick(1.5, 1, 0.8);
        const double copying = std::max(0.0, backward - alone) * (1 - 1 / reductions);
        scenario.scaleHostWork(Phase::Backward, backward > 0 ? 1 - copying / backward : 1);
    }
}

void evenRanks(Scenario& scenario) {
    std::vector<Activities>& ranks = scenario.model.ranks;
    if (ranks.size() < 2) {
        throw Unpredictable("The run holds the steps of one rank only.");
    }
    std::vector<std::map<std::pair<TaskKind, Phase>, double>> totals(ranks.size());
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
        for (const Activity& activity : ranks[rank]) {
            totals[rank][{activity.kind, activity.phase}] += activity.isCollective() ? 0 : activity.time;
        }
    }
    std::map<std::pair<TaskKind, Phase>, double> typical;
    for (const auto& [key, unused] : totals.front()) {
        std::vector<double> times;
        times.reserve(totals.size());
        for (auto& own : totals) {
            times.push_back(own[key]);
        }
        // Work that is shared out does not vanish; a rank's own extra work does.
        const double usual = quantileOf(times, ranks.size() > 2 ? 0.5 : 0);
        typical[key] = scenario.pick(std::max(meanOf(times), usual), (meanOf(times) + usual) / 2,
                                     std::min(meanOf(times), usual));
    }
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
        for (Activity& activity : ranks[rank]) {
            const std::pair key(activity.kind, activity.phase);
            if (const double own = totals[rank][key]; own > 0 && !activity.isCollective()) {
                activity.time *= typical[key] / own;
            }
        }
    }
    // A rank with more input is also slower in the backward pass, where the phases cannot show it.
    if (scenario.model.detail != Detail::Kernels && scenario.outlook == Outlook::Best) {
        const std::pair forward(scenario.model.computesOnHost ? TaskKind::Work : TaskKind::Kernel,
                                Phase::Forward);
        double slowest = 0;
        for (auto& own : totals) {
            slowest = std::max(slowest, own[forward]);
        }
        scenario.scalePhase(Phase::Backward, slowest > 0 ? typical[forward] / slowest : 1);
    }
}

void worldSize(Scenario& scenario, double ranks) {
    // A ring moves the gradients twice; at worst over PCIe 3, with nothing beside it.
    constexpr double slowestLink = 10e9;
    const double now =
        rankCountOf(scenario.run) * scenario.run.observedNumber(SettingKey::DevicesUsed).value_or(1);
    if (scenario.run.deviceKind() == DeviceKind::Cpu) {
        throw Unpredictable("Ranks on a CPU share its cores and memory, which one run does not measure.");
    }
    const double gradients = 4 * scenario.run.observedNumber(SettingKey::TrainableParameters).value_or(0);
    const double unknown = scenario.fitted.measured * (ranks / now - 1);
    const double exchange = gradients > 0 ? 2 * gradients / slowestLink * (1 / now - 1 / ranks) : unknown;
    scenario.model.pauses[Phase::Backward] += std::max(0.0, exchange) * scenario.pick(1, 0.5, 0);
    scenario.model.work *= ranks / now;
    scenario.assumptions.emplace_back(
        "Each rank keeps its batch. The links between the GPUs were not measured.");
}

} // namespace stepscope::changes
