#include "core/analysis/findings/rule.h"
#include "core/analysis/findings/sample_levels.h"
#include "core/analysis/sampled_load.h"
#include "core/base/statistics.h"

namespace stepscope::findings {
namespace {

/// Processes that hold a context on a training GPU. Many compute nothing, as an open notebook does.
struct Neighbours {
    double count = 0;
    std::optional<double> load; ///< Their share of the GPU's time.
    bool isLoadDuringSteps = false;
};

/// When a new process cannot yet have reached the GPU.
Span beforeTraining(const Run& run) {
    constexpr Nanos startUp = 1'000'000'000;
    const std::span<const Step> steps = firstRankSteps(run);
    return {0, steps.empty() ? 0 : std::min(startUp, steps.front().start)};
}

Neighbours neighboursOn(const Run& run, const Device& device, const std::vector<double>& counts,
                        const std::vector<double>& percentsBefore) {
    if (const auto percent = run.factNumber({FactKey::OthersUtilisationPercent, device.uuid})) {
        const double count = sustainedPeak(counts).value_or(0);
        return {count, count > 0 ? *percent / 100 : 0, true};
    }
    const double count = counts.size() > 1 ? std::floor(medianOf(counts)) : 0;
    const auto before =
        percentsBefore.size() > 1 ? std::optional(std::ranges::min(percentsBefore) / 100) : std::nullopt;
    return {count, count > 0 ? before : 0};
}

RuleResult sharedGpu(const Evidence& evidence, Span stretch) {
    const Run& run = evidence.run;
    Neighbours busiest;
    bool hasUnmeasured = false;
    std::vector<int> shared;
    const auto counts = sampledValuesByDevice(run, stretch, &GpuSample::otherProcesses);
    const auto percentsBefore =
        sampledValuesByDevice(run, beforeTraining(run), &GpuSample::utilisationPercent);
    for (int device = 0; device < std::ssize(run.devices); ++device) {
        if (isTrainingGpu(run, device)) {
            const auto id = static_cast<std::size_t>(device);
            const Neighbours neighbours = neighboursOn(run, run.devices[id], counts[id], percentsBefore[id]);
            hasUnmeasured = hasUnmeasured || !neighbours.load;
            busiest = neighbours.load > busiest.load ? neighbours : busiest;
            if (neighbours.load >= hintShare) {
                shared.push_back(device);
            }
        }
    }
    const double load = busiest.load.value_or(0);
    // The GPU time-slices between contexts, so this run keeps one slice in count + 1, and only its kernels
    // are delayed.
    const double taken = busiest.isLoadDuringSteps ? load : load * busiest.count / (busiest.count + 1);
    const double lost = std::min(taken, evidence.deviceLeverage());
    if (lost < hintShare) {
        return hasUnmeasured
                   ? RuleResult(NotMeasured{"Other processes hold the GPU, and its driver does not say "
                                            "whether they compute.",
                                            "Check with nvidia-smi pmon."})
                   : NothingFound();
    }
    Finding finding{
        .severity = lost >= warningShare ? Severity::Warning : Severity::Hint,
        .summary = "Other processes compute on the same GPU.",
        .evidence =
            fmt::format("NVML lists {:.0f} besides this run. They kept the GPU {} busy {}.", busiest.count,
                        formatPercent(load),
                        busiest.isLoadDuringSteps ? "while this run computed" : "before this run reached it"),
        .fix =
            {.advice =
                 "Find them with nvidia-smi and stop them, or choose a free GPU with CUDA_VISIBLE_DEVICES."},
        .edit = busiest.isLoadDuringSteps ? computeScaled(1 - lost) : atMost(computeScaled(1 - lost)),
        .focus = {Focus::View::Utilisation}};
    return onRanks(std::move(finding), ranksOnDevices(run, shared), run);
}

/// A machine's cores during steps, as one rank met them.
struct CoreLoad {
    double cores = 0;
    double own = 0;
    double taken = 0;
    double localRanks = 1;
    std::optional<double> waitShare;
};

std::optional<CoreLoad> loadOnFirstHost(const Run& run, Span stretch) {
    std::vector<double> own;
    std::vector<double> others;
    for (const CpuSample* sample : samplesIn(run.cpuSamples, stretch)) {
        if (sample->runCores && sample->otherCores) {
            own.push_back(*sample->runCores);
            others.push_back(*sample->otherCores);
        }
    }
    const double cores = run.factNumber(FactKey::UsableCores).value_or(0);
    if (others.size() < 2 || cores <= 0) {
        return std::nullopt;
    }
    return CoreLoad{cores, meanOf(own), sustainedMean(others).value_or(0),
                    run.factNumber(FactKey::LocalRanks).value_or(1), run.factNumber(FactKey::CoreWaitShare)};
}

/// Only ranks on other machines have a count of local ranks of their own.
std::optional<CoreLoad> loadOnRank(const Run& run, int rank, std::optional<CoreLoad> load) {
    const auto fact = [&](FactKey::Id key) { return factOfRank(run, key, rank); };
    if (const auto localRanks = fact(FactKey::LocalRanks)) {
        const double cores = fact(FactKey::UsableCores).value_or(0);
        const auto taken = fact(FactKey::OtherCores);
        load = taken && cores > 0
                   ? std::optional(CoreLoad{cores, fact(FactKey::RunCores).value_or(0), *taken, *localRanks})
                   : std::nullopt;
    }
    if (const auto wait = fact(FactKey::CoreWaitShare); load && wait) {
        load->waitShare = wait;
    }
    return load;
}

double wantedCores(const Evidence& evidence, const CoreLoad& load) {
    const double threads =
        evidence.onCpu ? evidence.run.observedNumber(SettingKey::Threads).value_or(load.cores) : 1;
    return std::min(load.cores, threads * load.localRanks);
}

double shareLostTo(const CoreLoad& load, const Evidence& evidence) {
    const double wanted = wantedCores(evidence, load);
    if (wanted <= 0 || load.own + load.taken < 0.8 * load.cores) {
        return 0;
    }
    // A run that sleeps, as on slow storage, loses little. Only the training thread's wait for a core is
    // measured, so pool threads and workers are added.
    const bool hasWorkers = evidence.run.observedNumber(SettingKey::LoaderWorkers) > 0;
    const double waiting = load.waitShare.value_or(1) * (wanted > 1 ? 2 : 1) +
                           (hasWorkers ? evidence.shareOf(evidence.phases[Phase::Data]) : 0);
    return std::max(0.0, std::min({1 - std::max(load.cores - load.taken, load.own) / wanted, waiting, 0.95}));
}

/// How much of a step depends on the host. A slow host idles its own GPU, while the others wait in kernels.
double exposedOn(const Evidence& evidence, const std::vector<int>& ranks) {
    if (ranks.empty() || ranks.size() == evidence.summary.ranks.size()) {
        return evidence.exposed(evidence.mean, IdleCause::Other);
    }
    const Summary summary = seenFromRank(evidence.summary, evidence.run, ranks.front());
    return Evidence(evidence.run, summary, evidence.expected, evidence.code, evidence.fitted, ranks.front())
        .exposed(evidence.mean, IdleCause::Other);
}

RuleResult sharedCores(const Evidence& evidence, Span stretch) {
    const Run& run = evidence.run;
    const std::optional<CoreLoad> first = loadOnFirstHost(run, stretch);
    std::optional<CoreLoad> worst = first;
    std::vector<int> affected;
    for (const int rank : ranksOf(run)) {
        if (const auto load = loadOnRank(run, rank, first)) {
            const double lost = shareLostTo(*load, evidence);
            worst = !worst || lost > shareLostTo(*worst, evidence) ? load : worst;
            if (lost >= warningShare) {
                affected.push_back(rank);
            }
        }
    }
    if (!worst) {
        return evidence.watched() ? NotMeasured{"The steps were too brief to sample the machine's load.",
                                                "Record more steps."}
                                  : needsRecording("the machine's load");
    }
    const double lost = shareLostTo(*worst, evidence);
    if (lost < warningShare) {
        return NothingFound();
    }
    const double wanted = wantedCores(evidence, *worst);
    const double exposed = exposedOn(evidence, affected);
    Finding finding{
        .severity =
            lost >= 2 * warningShare ? severityOfShare(evidence.shareOf(lost * exposed)) : Severity::Hint,
        .summary = fmt::format("Other processes take {:.1f} of the {} usable cores.", worst->taken,
                               toText(worst->cores)),
        .evidence = fmt::format("During steps this run kept {:.1f} cores busy, and could use {}.", worst->own,
                                toText(wanted)),
        .fix = {.advice =
                    "Find them with top and stop them, or give each job cores of its own with taskset and "
                    "OMP_NUM_THREADS."},
        .edit =
            [lost, wanted](Scenario& scenario) {
                // A pool moves at the pace of its slowest thread, so it may lose as much again.
                const double left = std::pow(1 - lost, wanted > 1 ? scenario.pick(1, 1.5, 2) : 1);
                for (const Phase phase : allOf<Phase>()) {
                    scenario.scaleHostWork(phase, left);
                }
            },
        .focus = {Focus::View::Utilisation}};
    return onRanks(std::move(finding), std::move(affected), run);
}

} // namespace

RuleResult busyMachine(const Evidence& evidence) {
    const Span stretch = activeStretch(evidence.run);
    RuleResult gpu = sharedGpu(evidence, stretch);
    RuleResult cores = sharedCores(evidence, stretch);
    const auto saving = [&](const RuleResult& outcome) {
        const auto* finding = std::get_if<Finding>(&outcome);
        return finding != nullptr ? evidence.savingOf(finding->edit).high : -1;
    };
    return std::holds_alternative<NothingFound>(gpu) || saving(cores) > saving(gpu) ? cores : gpu;
}

} // namespace stepscope::findings
