#include "core/analysis/line_times.h"
#include "core/analysis/replay/changes.h"

namespace stepscope::changes {
namespace {

/// Takes this much off the wait for data, from the pauses first.
void shortenDataWait(Scenario& scenario, double seconds) {
    const double fromPauses = std::min(seconds, scenario.model.pauses[Phase::Data]);
    scenario.model.pauses[Phase::Data] -= fromPauses;
    const double rest = scenario.hostWorkIn(Phase::Data);
    const double feed = scenario.model.feedInterval;
    scenario.scaleHostWork(Phase::Data, rest > 0 ? std::max(0.0, 1 - (seconds - fromPauses) / rest) : 1);
    scenario.model.feedInterval = feed;
}

/// The share of making a batch that keeps a core busy.
double loadingCpuShare(Scenario& scenario) {
    if (const auto measured = scenario.run.factNumber(FactKey::DataCpuShare)) {
        return std::clamp(*measured, 0.0, 1.0);
    }
    scenario.assumptions.emplace_back("Whether the loader computes or waits was not measured.");
    return scenario.pick(1, 0.5, 0);
}

} // namespace

void loaderWorkers(Scenario& scenario, double workers) {
    constexpr double handOver = 0.5e-3;
    // Busy workers slow the training process through shared caches and cores.
    const double contention = scenario.pick(0.45, 0.25, 0);
    const Run& run = scenario.run;
    StepModel& model = scenario.model;
    const double now = run.observedNumber(SettingKey::LoaderWorkers).value_or(0);
    if (!scenario.summary.measures(Phase::Data)) {
        throw Unpredictable("The run does not show its wait for data.");
    }
    if (now == 0 && run.observedOn(SettingKey::BackgroundLoading)) {
        throw Unpredictable("The run does not show how many workers its loader has.");
    }
    if (workers == now || (now > 0 && workers > now && model.feedInterval == 0)) {
        return;
    }
    if (now > 0 && model.feedInterval == 0) {
        throw Unpredictable("The workers keep up, so the run does not show what a batch costs them.");
    }
    const auto usable = run.factNumber(FactKey::UsableCores);
    model.cores = std::max(1.0, usable.value_or(HUGE_VAL) / run.factNumber(FactKey::LocalRanks).value_or(1));
    model.threads =
        model.computesOnHost ? std::min(run.observedNumber(SettingKey::Threads).value_or(1), model.cores) : 1;
    const double cpuShare = loadingCpuShare(scenario);
    const double cost = now == 0 ? scenario.hostWorkIn(Phase::Data)
                                 : model.feedInterval * std::min(now, model.cores / std::max(cpuShare, 1e-9));
    const double microBatches = run.observedNumber(SettingKey::GradAccum).value_or(1);
    scenario.scaleHostWork(Phase::Data, 0);
    model.pauses[Phase::Data] =
        workers == 0 ? cost : std::min(cost, microBatches * handOver * scenario.pick(2, 1, 0.2));
    if (workers == 0) {
        return;
    }
    model.feedInterval = cost / workers;
    model.loaderCpu = cost * cpuShare;
    if (now == 0) {
        // A pool of threads may stall whenever a worker takes one of its cores.
        const bool displaces = model.threads > 1 && model.threads + 1 > model.cores;
        model.pauses[Phase::Data] += displaces ? model.loaderCpu * scenario.pick(1, 0.5, 0) : 0;
        const double busyShare = std::min(1.0, 2 * model.loaderCpu / scenario.fitted.measured);
        for (const Phase phase : {Phase::Forward, Phase::Backward, Phase::Optimizer, Phase::Other}) {
            scenario.scaleHostWork(phase, 1 + (displaces ? 0 : contention) * busyShare);
        }
    }
    scenario.assumptions.emplace_back("The workers' start at each epoch is not counted.");
}

void persistentWorkers(Scenario& scenario) {
    shortenDataWait(scenario, workerRestartTime(scenario.run));
}

void pinMemory(Scenario& scenario) {
    // A pageable batch is first copied to pinned memory, which at most doubles the time.
    if (!scenario.run.observedOn(SettingKey::PinMemory) && !scenario.model.computesOnHost) {
        scenario.scalePhase(Phase::Transfer, scenario.atBest(0.5));
    }
}

} // namespace stepscope::changes
