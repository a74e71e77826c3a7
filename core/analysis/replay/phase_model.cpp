#include "core/analysis/replay/phase_model.h"
#include "core/analysis/step_means.h"
#include "core/base/statistics.h"
#include "core/trace/kernel_names.h"

#include <cmath>
#include <utility>

namespace stepscope {
namespace {

constexpr std::array orderOfPhases{Phase::Data,     Phase::Transfer,   Phase::Generate, Phase::Forward,
                                   Phase::Backward, Phase::Optimizer,  Phase::Other,    Phase::Gc,
                                   Phase::Eval,     Phase::Checkpoint, Phase::Compile};

bool feedsDevice(Phase phase) {
    return phase == Phase::Forward || phase == Phase::Backward || phase == Phase::Optimizer ||
           phase == Phase::Generate || phase == Phase::Eval;
}

/// Every rank's step is equally long, so what a rank has in the backward pass beyond the quickest one is its
/// wait for the others. As far as it is early, it may also wait at a barrier between phases, or for DDP's
/// buffers.
void takeOutWaits(std::vector<RankTimes>& ranks) {
    std::vector<Phase> mayWait{Phase::Backward, Phase::Forward, Phase::Other};
    const auto ownWork = [&](const RankTimes& rank) {
        double time = rank.exposed.sum();
        for (const Phase phase : mayWait) {
            time -= rank.exposed[phase];
        }
        return time;
    };
    for (; !mayWait.empty(); mayWait.pop_back()) {
        const Phase phase = mayWait.back();
        const auto timeOf = [phase](const RankTimes& rank) { return rank.exposed[phase]; };
        const double least = timeOf(*std::ranges::min_element(ranks, {}, timeOf));
        const double latest = ownWork(*std::ranges::max_element(ranks, {}, ownWork));
        for (RankTimes& rank : ranks) {
            rank.exposed[phase] -=
                std::min(timeOf(rank) - least, phase == Phase::Backward ? HUGE_VAL : latest - ownWork(rank));
        }
    }
}

class PhaseModelBuilder {
public:
    PhaseModelBuilder(const Run& run, const Summary& summary, const CodeTimes& code,
                      const SpeedJudgement& expected)
        : run_(run), summary_(summary), code_(code), expected_(expected) {}

    [[nodiscard]] Activities onOneClock(const RankTimes& rank, bool hasCosts) const {
        Activities activities;
        for (const Phase phase : orderOfPhases) {
            const double total = rank.exposed[phase] - (phase == Phase::Backward ? transferOf(rank) : 0);
            const auto first = std::ssize(activities);
            double placed = 0;
            for (std::size_t index = 0; hasCosts && index < code_.costs.size(); ++index) {
                const CodeCost& cost = run_.code.costs[index];
                if (cost.phase == phase && code_.costs[index].host > 0) {
                    const KernelCategory category = classifyOperator(cost.name).category;
                    activities.push_back({.phase = phase,
                                          .category = category,
                                          .cost = static_cast<std::int32_t>(index),
                                          .time = code_.costs[index].host,
                                          .flops = cost.flops.value_or(0) * cost.calls,
                                          .bytes = cost.bytes.value_or(0) * cost.calls});
                    placed += activities.back().time;
                }
            }
            for (Activity& activity : std::span(activities.begin() + first, activities.end())) {
                activity.time *= placed > total ? total / placed : 1;
            }
            addUnplaced(activities, {.phase = phase, .time = std::max(0.0, total - placed)},
                        placed > 0 ? 0 : 1);
            if (phase == Phase::Backward) {
                addCollective(activities, rank);
                activities.push_back({.kind = TaskKind::Wait, .phase = phase});
            }
        }
        return activities;
    }

    [[nodiscard]] Activities onTwoClocks(const RankTimes& rank) const {
        // Slices let the GPU start on a phase while the host is still launching it.
        constexpr int slices = 16;
        const PhaseSeconds device = deviceTimes(rank);
        Activities activities;
        for (const Phase phase : orderOfPhases) {
            if (waitsIn(rank, phase)) {
                activities.push_back({.kind = TaskKind::Wait, .phase = phase});
            }
            const double host = hostWork(rank, phase, device[phase]);
            const double computed = device[phase] - (phase == Phase::Backward ? transferOf(rank) : 0);
            for (int slice = 0; slice < (computed > 0 ? slices : 1); ++slice) {
                addUnplaced(
                    activities,
                    {.kind = TaskKind::Kernel, .phase = phase, .time = std::max(0.0, computed) / slices},
                    1.0 / slices);
                activities.push_back({.phase = phase, .time = host / (computed > 0 ? slices : 1)});
            }
            if (phase == Phase::Backward) {
                addCollective(activities, rank);
            }
        }
        return activities;
    }

    /// Steps on the host's clock include its waits for the GPU, in whichever phase. The GPU's idle time goes
    /// to the phases that launch nothing, and the rest to the passes.
    void putOnDeviceClock(RankTimes& rank) const {
        const double step = rank.host.sum();
        const auto busy = busyTime(step);
        if (summary_.onDeviceClock || !busy) {
            return;
        }
        double idle = std::max(0.0, step - *busy);
        double hidden = 0;
        for (const Phase phase :
             {Phase::Data, Phase::Checkpoint, Phase::Compile, Phase::Gc, Phase::Transfer, Phase::Other}) {
            const double exposed = std::min(rank.exposed[phase], idle);
            hidden += std::exchange(rank.exposed[phase], exposed) - exposed;
            idle -= exposed;
        }
        rank.exposed[Phase::Forward] += hidden / 3;
        rank.exposed[Phase::Backward] += hidden * 2 / 3;
    }

private:
    [[nodiscard]] std::optional<double> busyTime(double step) const {
        if (summary_.gpu && summary_.gpu->busyPerStep) {
            return summary_.gpu->busyPerStep;
        }
        return summary_.sampledGpuShare ? std::optional(step * *summary_.sampledGpuShare) : std::nullopt;
    }

    /// Events around a phase include the GPU's idle time, so kernels or samples say how much of it is work.
    [[nodiscard]] PhaseSeconds deviceTimes(const RankTimes& rank) const {
        PhaseSeconds device;
        const auto launched = meanDevicePhases(capturedSteps(stepsOfRank(run_, rank.steps.front()->rank)));
        for (const Phase phase : allOf<Phase>()) {
            const bool isKnown =
                launched && summary_.onDeviceClock && ((*launched)[phase] > 0 || phase != Phase::Eval);
            device[phase] = isKnown ? std::min((*launched)[phase], rank.exposed[phase])
                                    : (feedsDevice(phase) ? rank.exposed[phase] : 0);
        }
        const double total = device.sum();
        const double busy = busyTime(rank.exposed.sum()).value_or(total);
        // NVML's samples are coarse.
        if (busy < (summary_.gpu ? 1 : 0.8) * total) {
            std::ranges::for_each(device.values, [&](double& time) { time *= busy / total; });
        }
        return device;
    }

    [[nodiscard]] double sampledWaitShare(const RankTimes& rank, Phase phase) const {
        double all = 0;
        double waiting = 0;
        for (const SourceSample& site : run_.sourceSamples) {
            const double time =
                site.rank == rank.steps.front()->rank && site.phase == phase ? toSeconds(site.time) : 0;
            all += time;
            waiting += site.waitsForDevice() ? time : 0;
        }
        return all > 0 ? waiting / all : 1;
    }

    /// The host spends longer in the phase than the step does.
    [[nodiscard]] bool waitsIn(const RankTimes& rank, Phase phase) const {
        const bool isHidden = rank.host[phase] > rank.exposed[phase] + 0.02 * rank.exposed.sum();
        // A host that gets no further ahead of a busy GPU must wait somewhere, whether or not samples show
        // it.
        const auto hiddenIn = [&](Phase each) {
            return each == Phase::Data ? 0 : rank.host[each] - rank.exposed[each];
        };
        const bool mustWait = rank.host.sum() > 0.97 * rank.exposed.sum() &&
                              phase == std::ranges::max(allOf<Phase>(), {}, hiddenIn);
        return isHidden && phase != Phase::Data && phase != Phase::Gc &&
               (feedsDevice(phase) || mustWait || sampledWaitShare(rank, phase) > 0.2);
    }

    [[nodiscard]] double hostWork(const RankTimes& rank, Phase phase, double device) const {
        if (!feedsDevice(phase)) {
            return waitsIn(rank, phase) ? rank.exposed[phase]
                                        : std::max(rank.host[phase], rank.exposed[phase]);
        }
        if (device < 0.95 * rank.exposed[phase]) {
            return rank.exposed[phase];
        }
        // With a full queue the host seems as slow as the GPU. Its quickest steps show its own pace.
        std::vector<double> times;
        for (const Step* step : rank.steps) {
            times.push_back(toSeconds(step->host[phase]));
        }
        // Where even those do not, it is known only to keep up.
        const double quickest = quantileOf(std::move(times), 0.05);
        const double own = quickest < 0.9 * rank.exposed[phase] ? quickest : 0;
        // The queue may fill only part of the way through. Even with recomputation, the backward pass
        // launches about three times as much as the forward pass.
        const double most = 4 * rank.host[Phase::Forward];
        return phase == Phase::Backward && most > 0 ? std::min(own, most) : own;
    }

    /// Collectives with nothing beside them, on the rank that waits least in them.
    [[nodiscard]] double transferOf(const RankTimes& rank) const {
        std::optional<double> least = run_.factNumber(FactKey::HostCommunicationSecondsPerStep);
        for (const RankFigures& each : summary_.ranks) {
            least = each.exposedCommunication ? std::min(least.value_or(HUGE_VAL), *each.exposedCommunication)
                                              : least;
        }
        return std::clamp(least.value_or(0), 0.0, rank.exposed[Phase::Backward]);
    }

    void addCollective(Activities& activities, const RankTimes& rank) const {
        activities.push_back({.kind = TaskKind::Kernel,
                              .phase = Phase::Backward,
                              .category = KernelCategory::Collective,
                              .time = transferOf(rank)});
    }

    /// Splits a pass into its matrix work and the rest. `share` is the part of the pass that this is.
    void addUnplaced(Activities& activities, Activity activity, double share) const {
        const double passes = passTime();
        if (activity.isInPasses() && share > 0 && passes > 0) {
            Activity matrix = activity;
            matrix.category = KernelCategory::Gemm;
            matrix.time *= std::min(1.0, matrixTime().value_or(0) / passes);
            matrix.flops = expected_.speed ? expected_.speed->flopsPerStep * activity.time / passes : 0;
            activity.time -= matrix.time;
            activities.push_back(matrix);
        }
        activities.push_back(activity);
    }

    [[nodiscard]] double passTime() const {
        const PhaseSeconds times =
            summary_.devicePhases.value_or(summary_.exposedPhases.value_or(PhaseSeconds()));
        return times[Phase::Forward] + times[Phase::Backward];
    }

    [[nodiscard]] std::optional<double> matrixTime() const {
        // Large products reach about this share of a card's peak on real traces.
        constexpr double usualEfficiency = 0.8;
        const auto& times = summary_.categoryTimePerStep;
        const double seen =
            times[KernelCategory::Gemm] + times[KernelCategory::Conv] + times[KernelCategory::Attention];
        if (seen > 0 && summary_.kernelsAreOperators == (run_.deviceKind() == DeviceKind::Cpu)) {
            return seen;
        }
        return expected_.speed ? std::optional(expected_.speed->floor / usualEfficiency) : std::nullopt;
    }

    const Run& run_;
    const Summary& summary_;
    const CodeTimes& code_;
    const SpeedJudgement& expected_;
};

} // namespace

StepModel phaseModel(const Run& run, const Summary& summary, const CodeTimes& code,
                     const SpeedJudgement& expected, std::vector<RankTimes> ranks) {
    const PhaseModelBuilder builder(run, summary, code, expected);
    StepModel model{.detail = Detail::Phases, .computesOnHost = run.deviceKind() != DeviceKind::Cuda};
    if (model.computesOnHost && !code.costs.empty()) {
        model.detail = Detail::Operators;
    }
    for (RankTimes& rank : model.computesOnHost ? std::span<RankTimes>() : std::span(ranks)) {
        builder.putOnDeviceClock(rank);
    }
    takeOutWaits(ranks);
    for (const RankTimes& rank : ranks) {
        model.ranks.push_back(model.computesOnHost ? builder.onOneClock(rank, model.ranks.empty())
                                                   : builder.onTwoClocks(rank));
    }
    return model;
}

} // namespace stepscope
