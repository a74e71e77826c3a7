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

/// The lowest of the first samples, taken before a new process can have reached the GPU.
std::optional<double> loadBeforeTraining(const Run& run, int device) {
    constexpr Nanos startUp = 1'000'000'000;
    const std::span<const Step> steps = firstRankSteps(run);
    const Span before{0, steps.empty() ? 0 : std::min(startUp, steps.front().start)};
    const auto percents = sampledValues(run, device, before, &GpuSample::utilisationPercent);
    return percents.size() > 1 ? std::optional(std::ranges::min(percents) / 100) : std::nullopt;
}

Neighbours neighboursOn(const Run& run, int device, Span stretch) {
    const auto counts = sampledValues(run, device, stretch, &GpuSample::otherProcesses);
    const std::string& uuid = run.devices[static_cast<std::size_t>(device)].uuid;
    if (const auto percent = run.factNumber({FactKey::OthersUtilisationPercent, uuid})) {
        const double count = sustainedPeak(counts).value_or(0);
        return {count, count > 0 ? *percent / 100 : 0, true};
    }
    const double count = counts.size() > 1 ? std::floor(medianOf(counts)) : 0;
    return {count, count > 0 ? loadBeforeTraining(run, device) : 0};
}

RuleResult sharedGpu(const Evidence& evidence, Span stretch) {
    const Run& run = evidence.run;
    Neighbours busiest;
    bool hasUnmeasured = false;
    for (int device = 0; device < std::ssize(run.devices); ++device) {
        if (isTrainingGpu(run, device)) {
            const Neighbours neighbours = neighboursOn(run, device, stretch);
            hasUnmeasured = hasUnmeasured || !neighbours.load;
            busiest = neighbours.load > busiest.load ? neighbours : busiest;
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
    return Finding{
        .severity = lost >= warningShare ? Severity::Warning : Severity::Hint,
        .summary = "Other processes compute on the same GPU.",
        .evidence =
            fmt::format("NVML lists {:.0f} besides this run. They kept the GPU {} busy {}.", busiest.count,
                        formatPercent(load),
                        busiest.isLoadDuringSteps ? "while this run computed" : "before this run reached it"),
        .fix =
            {.advice =
                 "Find them with nvidia-smi and stop them, or choose a free GPU with CUDA_VISIBLE_DEVICES."},
        .savingPerStep = predictSaving(
            evidence, costs::sharedGpu,
            {busiest.isLoadDuringSteps ? lost * evidence.mean : 0, lost * evidence.mean}, evidence.mean),
        .focus = {Focus::View::Utilisation}};
}

/// An upper bound on the share lost to other processes, since a run that sleeps, as on slow storage, loses
/// little. Only the training thread's wait for a core is measured, so pool threads and workers are added.
double maxShareLostToWaiting(const Evidence& evidence, bool hasPool) {
    const bool hasWorkers = evidence.run.observedNumber(SettingKey::LoaderWorkers) > 0;
    return evidence.run.factNumber(FactKey::CoreWaitShare).value_or(1) * (hasPool ? 2 : 1) +
           (hasWorkers ? evidence.shareOf(evidence.phases[Phase::Data]) : 0);
}

RuleResult sharedCores(const Evidence& evidence, Span stretch) {
    const Run& run = evidence.run;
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
        return evidence.watched() ? NotMeasured{"The steps were too brief to sample the machine's load.",
                                                "Record more steps."}
                                  : needsRecording("the machine's load");
    }
    const double taken = sustainedMean(others).value_or(0);
    const double wanted =
        std::min(cores, (evidence.onCpu ? run.observedNumber(SettingKey::Threads).value_or(cores) : 1) *
                            run.factNumber(FactKey::LocalRanks).value_or(1));
    const double lost = std::clamp(1 - std::max(cores - taken, meanOf(own)) / wanted, 0.0,
                                   std::min(0.95, maxShareLostToWaiting(evidence, wanted > 1)));
    if (lost < warningShare || meanOf(own) + taken < 0.8 * cores) {
        return NothingFound();
    }
    const double affected = evidence.exposed(evidence.mean, IdleCause::Other);

    return Finding{
        .severity =
            lost >= 2 * warningShare ? severityOfShare(evidence.shareOf(lost * affected)) : Severity::Hint,
        .summary = fmt::format("Other processes take {:.1f} of the {} usable cores.", taken, toText(cores)),
        .evidence = fmt::format("During steps this run kept {:.1f} cores busy, and could use {}.",
                                meanOf(own), toText(wanted)),
        .fix = {.advice =
                    "Find them with top and stop them, or give each job cores of its own with taskset and "
                    "OMP_NUM_THREADS."},
        .savingPerStep = predictSaving(evidence, wanted > 1 ? costs::sharedThreadPool : costs::sharedCore,
                                       {lost * affected, lost * affected}, affected),
        .focus = {Focus::View::Utilisation}};
}

} // namespace

RuleResult busyMachine(const Evidence& evidence) {
    const Span stretch = activeStretch(evidence.run);
    RuleResult gpu = sharedGpu(evidence, stretch);
    RuleResult cores = sharedCores(evidence, stretch);
    const auto saving = [](const RuleResult& outcome) {
        const auto* finding = std::get_if<Finding>(&outcome);
        return finding != nullptr ? finding->savingPerStep.high : -1;
    };
    return std::holds_alternative<NothingFound>(gpu) || saving(cores) > saving(gpu) ? cores : gpu;
}

} // namespace stepscope::findings
