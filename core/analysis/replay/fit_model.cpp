#include "core/analysis/line_times.h"
#include "core/analysis/replay/phase_model.h"
#include "core/analysis/step_means.h"
#include "core/base/statistics.h"

#include <cmath>

namespace stepscope {
namespace {

Activities activitiesOf(const TaskGraph& graph, const CodeProfile& code) {
    Activities activities;
    activities.reserve(graph.tasks.size());
    // An operator's arithmetic goes to its kernels in proportion to their time.
    std::vector<double> kernelTime(code.costs.size());
    for (const StepTask& task : graph.tasks) {
        const std::int32_t cost = task.cost < std::ssize(code.costs) ? task.cost : -1;
        activities.push_back({task.kind, task.phase, task.category, task.precision, cost, task.stream,
                              task.after, toSeconds(task.time), toSeconds(task.latency),
                              toSeconds(task.gap)});
        if (task.kind == TaskKind::Kernel && cost >= 0) {
            kernelTime[static_cast<std::size_t>(cost)] += toSeconds(task.time);
        }
    }
    for (Activity& kernel : activities) {
        if (kernel.kind == TaskKind::Kernel && kernel.cost >= 0 && kernel.time > 0) {
            const CodeCost& cost = code.costs[static_cast<std::size_t>(kernel.cost)];
            const double calls =
                cost.calls * graph.steps * kernel.time / kernelTime[static_cast<std::size_t>(kernel.cost)];
            kernel.flops = cost.flops.value_or(0) * calls;
            kernel.bytes = cost.bytes.value_or(0) * calls;
            const bool multiplies = cost.flops && kernel.category == KernelCategory::Other;
            kernel.category = multiplies ? KernelCategory::Gemm : kernel.category;
        }
    }
    return activities;
}

/// The last rank to arrive waits for none, so the shortest time of a collective is its transfer. False where
/// the ranks' collectives do not match.
bool joinRanks(std::vector<Activities>& ranks) {
    std::vector<std::vector<Activity*>> collectives;
    for (Activities& rank : ranks) {
        std::vector<Activity*>& own = collectives.emplace_back();
        for (Activity& activity : rank) {
            if (activity.isCollective()) {
                own.push_back(&activity);
            }
        }
        if (own.size() != collectives.front().size() || (own.empty() && ranks.size() > 1)) {
            return false;
        }
    }
    for (std::size_t index = 0; index < collectives.front().size(); ++index) {
        double transfer = HUGE_VAL;
        for (const auto& own : collectives) {
            transfer = std::min(transfer, own[index]->time);
        }
        for (const auto& own : collectives) {
            own[index]->time = transfer;
        }
    }
    return true;
}

std::optional<StepModel> graphModel(const Run& run, std::size_t rankCount) {
    const std::vector<TaskGraph>& graphs = run.taskGraphs;
    if (graphs.empty() || graphs.front().rank != run.steps.front().rank) {
        return std::nullopt;
    }
    StepModel model{.detail = Detail::Kernels,
                    .computesOnHost = false,
                    .steps = static_cast<double>(graphs.front().steps),
                    .queueDepth = graphs.front().queueDepth};
    for (const TaskGraph& graph : graphs) {
        model.ranks.push_back(activitiesOf(graph, run.code));
        model.queueDepth = std::max(model.queueDepth, graph.queueDepth);
    }
    const bool areAlike =
        graphs.size() == rankCount && std::ranges::all_of(graphs, [&](const TaskGraph& graph) {
            return graph.steps == graphs.front().steps;
        });
    return areAlike && joinRanks(model.ranks) ? std::optional(std::move(model)) : std::nullopt;
}

PhaseSeconds hostWorkOf(const Activities& activities, double steps) {
    PhaseSeconds work;
    for (const Activity& activity : activities) {
        work[activity.phase] += activity.kind == TaskKind::Work ? activity.time / steps : 0;
    }
    return work;
}

/// Takes one cost for each event that the profiler recorded off the host's work. The phases in which the
/// clean steps' host was quicker, though it may have waited there, show how large that cost is at least.
void takeOutProfiler(Activities& activities, double steps, const CodeProfile& code, const RankTimes& clean) {
    constexpr double maxCostOfEvent = 5e-6;
    const PhaseSeconds profiled = hostWorkOf(activities, steps);
    std::vector<double> workOfCost(code.costs.size());
    for (const Activity& activity : activities) {
        if (activity.kind == TaskKind::Work && activity.cost >= 0) {
            workOfCost[static_cast<std::size_t>(activity.cost)] += activity.time / steps;
        }
    }
    double excess = 0;
    double events = 0;
    for (const Phase phase : {Phase::Forward, Phase::Backward, Phase::Optimizer}) {
        for (const CodeCost& cost : code.costs) {
            events += cost.phase == phase && profiled[phase] > clean.host[phase] ? cost.events : 0;
        }
        excess += std::max(0.0, profiled[phase] - clean.host[phase]);
    }
    const double costOfEvent = events > 0 ? std::min(excess / events, maxCostOfEvent) : 0;
    for (Activity& activity : activities) {
        const auto cost = static_cast<std::size_t>(activity.cost);
        if (activity.kind == TaskKind::Work && activity.cost >= 0 && workOfCost[cost] > 0) {
            activity.time *= std::max(0.1, 1 - costOfEvent * code.costs[cost].events / workOfCost[cost]);
        }
    }
}

void setHostWork(Activities& activities, const PhaseSeconds& now, const PhaseSeconds& wanted) {
    for (Activity& activity : activities) {
        if (activity.kind == TaskKind::Work && now[activity.phase] > 0) {
            activity.time *= wanted[activity.phase] / now[activity.phase];
        }
    }
}

bool isPassOrUpdate(Phase phase) {
    return phase == Phase::Forward || phase == Phase::Backward || phase == Phase::Optimizer;
}

/// What most steps lack is a pause, whether or not the window happened to hold one.
void takeOutOccasionalPhases(StepModel& model, const std::vector<RankTimes>& ranks) {
    for (const Phase phase : {Phase::Eval, Phase::Checkpoint, Phase::Compile, Phase::Gc, Phase::Generate}) {
        const StepList& steps = ranks.front().steps;
        const auto having =
            std::ranges::count_if(steps, [phase](const Step* step) { return step->host[phase] > 0; });
        for (Activities& activities :
             10 * having < 9 * std::ssize(steps) ? std::span(model.ranks) : std::span<Activities>()) {
            for (Activity& activity : activities) {
                if (activity.phase == phase) {
                    activity = {.kind = activity.kind == TaskKind::Wait ? TaskKind::Work : activity.kind,
                                .phase = phase,
                                .category = activity.category,
                                .stream = activity.stream};
                }
            }
        }
    }
}

StepList stepsOfGraph(const Run& run) {
    const TaskGraph& graph = run.taskGraphs.front();
    return stepsWhere(firstRankSteps(run), [&](const Step& step) {
        return step.index >= graph.firstStep && std::int64_t{step.index} - graph.firstStep < graph.steps;
    });
}

/// The window's batches may be longer or shorter than the usual one.
void scaleToUsualInput(StepModel& model, const Run& run, const RankTimes& clean) {
    const auto usual = meanOver(clean.steps, &Step::paddedTokens);
    const auto profiled = meanOver(stepsOfGraph(run), &Step::paddedTokens);
    const double ratio = usual && profiled > 0 ? *usual / *profiled : 1;
    for (Activity& activity : model.ranks.front()) {
        if (model.computes(activity) && activity.isInPasses()) {
            for (double* amount : {&activity.time, &activity.flops, &activity.bytes}) {
                *amount *= ratio;
            }
        }
    }
}

/// Moves the host's work in each phase until the phase adds to the replay what it adds to the clean steps.
/// The host cannot have worked for longer than it was there, and kernels are left alone.
void fitHostWork(StepModel& model, const std::vector<RankTimes>& ranks, bool waitsForLoader) {
    constexpr int rounds = 4;
    std::vector<PhaseSeconds> excess(ranks.size());
    for (int round = 0; round <= rounds; ++round) {
        for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
            const PhaseSeconds now = hostWorkOf(model.ranks[rank], model.steps);
            PhaseSeconds wanted = now;
            for (const Phase phase : allOf<Phase>()) {
                const double limit = std::max(ranks[rank].host[phase], ranks[rank].exposed[phase]);
                // Fetching never waits for the GPU, so its time in the clean steps is all work.
                const double start = round == 0 && phase == Phase::Data ? limit : now[phase];
                wanted[phase] = std::min(limit, std::max(start - excess[rank][phase], start / 2));
            }
            wanted[Phase::Data] = waitsForLoader ? 0 : wanted[Phase::Data];
            setHostWork(model.ranks[rank], now, wanted);
        }
        const Replay result = replay(model);
        for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
            for (const Phase phase : allOf<Phase>()) {
                excess[rank][phase] = result.exposed[rank][phase] - ranks[rank].exposed[phase];
            }
        }
        if (waitsForLoader || std::abs(result.step / ranks.front().exposed.sum() - 1) < 0.002) {
            break;
        }
    }
    // Outside the passes, what is left is work that only some steps have.
    double missing = std::max(0.0, -excess.front().sum());
    for (const Phase phase : allOf<Phase>()) {
        const double left =
            -std::ranges::min(excess, {}, [phase](const PhaseSeconds& each) { return each[phase]; })[phase];
        if (!isPassOrUpdate(phase) && !(waitsForLoader && phase == Phase::Data)) {
            model.pauses[phase] = std::clamp(left, 0.0, missing);
            missing -= model.pauses[phase];
        }
    }
}

std::vector<RankTimes> steadyTimes(const Run& run) {
    std::vector<RankTimes> ranks;
    for (const int rank : ranksOf(run)) {
        const StepList steps = steadySteps(stepsOfRank(run, rank));
        ranks.push_back({steps, meanHostPhases(steps).value_or(PhaseSeconds()),
                         meanExposedPhases(steps).value_or(PhaseSeconds())});
    }
    return ranks;
}

/// With workers, a steady wait for data is a result: they set the pace, however fast the rest becomes.
bool isPacedByWorkers(const Run& run, const std::vector<RankTimes>& ranks) {
    const bool hasWorkers =
        run.observedNumber(SettingKey::LoaderWorkers) > 0 || run.observedOn(SettingKey::BackgroundLoading);
    const double restarts = workerRestartTime(run);
    return hasWorkers && std::ranges::all_of(ranks, [&](const RankTimes& rank) {
               return rank.exposed[Phase::Data] - restarts >
                      std::max({0.1 * rank.exposed.sum(), restarts, 2e-3});
           });
}

std::vector<WindowStart> windowStarts(const Run& run) {
    std::vector<WindowStart> starts;
    for (const TaskGraph& graph : run.taskGraphs) {
        const std::span<const Step> steps = stepsOfRank(run, graph.rank);
        const auto first = std::ranges::find(steps, graph.firstStep, &Step::index);
        const double start = first != steps.end() ? toSeconds(first->hostSpan().start) : 0;
        starts.push_back({start, start + toSeconds(graph.backlog)});
    }
    return starts;
}

} // namespace

FittedModel fitModel(const Run& run, const Summary& summary, const CodeTimes& code,
                     const SpeedJudgement& expected) {
    FittedModel fitted{.measured = summary.steps.mean.value_or(0)};
    StepModel& model = fitted.model;
    const std::vector<RankTimes> ranks = steadyTimes(run);
    double basis = ranks.empty() ? 0 : ranks.front().exposed.sum();
    if (basis <= 0) {
        model.ranks = {{{.time = fitted.measured}}};
        fitted.unchanged = replay(model);
        fitted.replayed = fitted.unchanged.step;
        return fitted;
    }

    const bool waitsForLoader = isPacedByWorkers(run, ranks);
    const bool hasCleanSteps = ranks.front().steps.front()->role != StepRole::Profiled;
    const auto graphed = graphModel(run, ranks.size());
    model = graphed ? *graphed : phaseModel(run, summary, code, expected, ranks);
    if (graphed && hasCleanSteps) {
        takeOutOccasionalPhases(model, ranks);
        takeOutProfiler(model.ranks.front(), model.steps, run.code, ranks.front());
        scaleToUsualInput(model, run, ranks.front());
    } else if (const auto window = graphed ? meanHostPhases(stepsOfGraph(run)) : std::nullopt;
               window && window->sum() > 0) {
        basis = window->sum();
    }
    if (hasCleanSteps && summary.onDeviceClock && (graphed || ranks.size() == 1)) {
        fitHostWork(model, ranks, waitsForLoader);
    }
    const double asCaptured = graphed && !hasCleanSteps ? replayOnce(model, windowStarts(run)) : 0;
    if (waitsForLoader) {
        model.feedInterval = basis;
        for (Activities& activities : model.ranks) {
            std::ranges::for_each(activities,
                                  [](Activity& each) { each.time *= each.phase == Phase::Data ? 0 : 1; });
        }
    }
    model.detail = graphed || summary.measures(Phase::Forward) ? model.detail : Detail::StepTimes;

    fitted.unchanged = replay(model);
    fitted.scale = fitted.measured / basis;
    fitted.replayed = fitted.scale * (asCaptured > 0 ? asCaptured : fitted.unchanged.step);
    const std::vector<double>& times = summary.steps.headline;
    fitted.scatter = (quantileOf(times, 0.75) - quantileOf(times, 0.25)) / std::max(medianOf(times), 1e-9);
    return fitted;
}

} // namespace stepscope
